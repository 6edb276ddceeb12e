"""What workers tell each other about themselves."""

from functools import lru_cache

from msgspec import DecodeError, Struct, msgpack

from fanin.runtime.origin import digest


class Profile(Struct, frozen=True):
    host: str = ""
    pid: int = 0
    started_at: float = 0.0
    slots: int = 0
    lease: float = 10.0
    queues: tuple[str, ...] = ()
    workflows: tuple[str, ...] = ()
    """Those for which it takes work from the store."""

    @property
    def digest(self) -> str:
        return digest(self.queues, self.workflows)


@lru_cache(1024)
def read_profile(info: bytes) -> Profile:
    try:
        return msgpack.decode(info, type=Profile)
    except DecodeError:
        return Profile()
