"""The Lua scripts, each joined from files in lua/ that see the locals of those before them."""

from hashlib import sha1
from importlib.resources import files


class Script:
    """Its first line makes Redis refuse it whole, rather than partway, when the server is full or read-only."""

    def __init__(self, *parts: str, flags: str = "") -> None:
        folder = files(__package__) / "lua"
        sources = [(folder / f"{part}.lua").read_bytes() for part in parts]
        self.source = b"\n".join([f"#!lua flags={flags}".encode(), *sources])
        self.digest = sha1(self.source, usedforsecurity=False).hexdigest().encode()


COMMIT = Script("keys", "fence", "bulk", "runs", "offers", "permits", "commit")
QUERIES = Script("keys", "roster", "queries", flags="no-writes")
UPKEEP = Script("keys", "roster", "bulk", "runs", "offers", "permits", "upkeep", flags="allow-oom")
