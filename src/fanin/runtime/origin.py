"""How a run came to be. This is the first record of its journal."""

import os
from typing import Any

from msgspec import Struct


class Origin(Struct, array_like=True, omit_defaults=True):
    """New fields go at the end, with a default: the order is part of the stored format."""

    id: str
    created_at: float
    input: Any
    checked: bool = True
    """False if whoever started the run could not convert the input, which its first worker then does."""
    priority: int = 0
    starts_at: float | None = None
    root_id: str | None = None
    parent_id: str | None = None
    family: str | None = None
    depth: int = 0
    token: str | None = None
    """For a child: which of its parent step's tries started it."""
    event: str | None = None
    filtered: bool = True
    """False if the subscriber's filter has yet to be asked."""
    trace: dict[str, str] | None = None
    given: str | None = None
    """A digest of a typed input as the caller gave it, before defaults were filled in, to tell a repeated start."""


def new_id(now: float) -> str:
    """Ids begin with the time, so that new ones land together in an index."""
    return f"{int(now * 1000):011x}{os.urandom(7).hex()}"


def digest(*parts: object) -> str:
    """A name that any process derives alike from the same parts."""
    from hashlib import blake2b

    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def derived_id(workflow: str, *parts: object) -> str:
    return f"{workflow[:100]}-{digest(workflow, *parts)[:24]}"
