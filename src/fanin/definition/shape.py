"""A workflow's graph as data: the part of a definition that is stored, and that a run keeps to its end."""

from msgspec import Struct


class Shape(Struct, omit_defaults=True):
    """Steps are numbered in the order written. Options that few steps have are kept by number."""

    name: str
    names: list[str]
    required: list[tuple[int, ...]]
    parallel: bool
    fail_fast: bool = True
    timeout: float | None = None
    optional: dict[int, tuple[int, ...]] = {}
    on_success: dict[int, int] = {}
    on_failure: dict[int, int] = {}
    always: list[int] = []
    allow_failure: list[int] = []
    conditional: list[int] = []
    undoable: list[int] = []
    maps: dict[int, int] = {}
    """The step that each map runs over."""
    sleeps: dict[int, float] = {}
    signals: dict[int, float | None] = {}
    """The timeout of each `wait_for`."""
    chains: dict[str, str] = {}
    """The workflow to start for each of `on_success`, `on_failure` and `on_complete`."""

    def kind(self, step: int) -> str:
        if step in self.maps:
            return "map"
        return "sleep" if step in self.sleeps else "wait" if step in self.signals else "step"
