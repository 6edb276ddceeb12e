"""Final states that are kept a while, for the callers who started those runs and have yet to wait for them."""

from fanin.runtime.state import RunState

_MOST_RUNS = 4096
MOST_BYTES = 8 * 2**20
"""Of journal, which is about what their states hold."""
LARGEST = MOST_BYTES // 8
"""The most bytes that one run, or one read ahead, may add."""


class RecentEndings:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[RunState, int]] = {}
        self._bytes = 0

    def __contains__(self, run: str) -> bool:
        return run in self._kept

    def keep(self, run: str, state: RunState, size: int) -> None:
        if size > LARGEST:
            return
        self.take(run)
        self._kept[run] = state, size
        self._bytes += size
        if len(self._kept) > _MOST_RUNS or self._bytes > MOST_BYTES:
            # Many go at once, since a dict is slow to find its first key after deletions.
            for oldest in list(self._kept):
                self.take(oldest)
                if len(self._kept) <= _MOST_RUNS * 0.75 and self._bytes <= MOST_BYTES * 0.75:
                    break

    def take(self, run: str) -> RunState | None:
        state, size = self._kept.pop(run, (None, 0))
        self._bytes -= size
        return state
