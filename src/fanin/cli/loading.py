"""Finding workflows in a user's file or module."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import fanin
from fanin import DefinitionError
from fanin.cli.importing import module_at
from fanin.cli.text import listed, printable_lines

if TYPE_CHECKING:
    from fanin import Workflow

_ENGINE_OPTIONS = (
    *("codec", "middleware", "observers", "concurrency", "queues", "service"),
    *("lease", "drain", "retention", "stall_timeout", "outage_timeout"),
)


@dataclass(frozen=True)
class Target:
    """What `FILE[:NAME]` or `MODULE[:NAME]` leads to."""

    place: str
    name: str | None
    module: ModuleType

    def everything(self) -> list[Workflow]:
        """Each workflow in a variable of the module, or in a list there."""
        return list(dict.fromkeys(found for value in vars(self.module).values() for found in _workflows_in(value)))

    def workflows(self) -> list[Workflow]:
        """Those that the name selects, as a variable's name or else a workflow's own."""
        every = self.everything()
        if not every:
            raise DefinitionError(f'{self.place} has no workflow. Define one at its top level: flow = Workflow("name")')
        if self.name is None:
            return every
        named = list(_workflows_in(vars(self.module).get(self.name))) or [w for w in every if w.name == self.name]
        if not named:
            raise DefinitionError(f'{self.place} has no workflow "{self.name}". It has {_names(every)}.')
        return named

    def workflow(self) -> Workflow:
        first, *others = self.workflows()
        if others:
            raise DefinitionError(
                f"{self.place} has several workflows: {_names([first, *others])}. "
                f"Name one, as in {self.place}:{first.name}"
            )
        first.validate()
        return first

    def engine(self) -> fanin.Engine | None:
        """The engine that the name selects, if that is what it names."""
        named = vars(self.module).get(self.name or "")
        return named if named is not None and issubclass(type(named), fanin.Engine) else None


def workflows_in(targets: Sequence[Target], *, valid_siblings: bool = False) -> list[Workflow]:
    """Those selected. With `valid_siblings`, also the others in their files that have no fault and a name apart."""
    chosen = list(dict.fromkeys(workflow for target in targets for workflow in target.workflows()))
    names = {workflow.name for workflow in chosen}
    others = [each for target in targets if valid_siblings for each in target.everything()]
    at_hand = {other.name for other in others}
    for other in others:
        # One that chains to a workflow elsewhere might be refused by the store, and the chosen ones with it.
        if other.name not in names and all(to in at_hand for to in other.chains.values() if isinstance(to, str)):
            with suppress(DefinitionError), warnings.catch_warnings(action="ignore"):
                other.validate()
                names.add(other.name)
                chosen.append(other)
    return chosen


def engine_options(targets: Sequence[Target]) -> dict[str, Any]:
    """What the files' `engine_options` say: the only way to give a codec, middleware or observers."""
    options: dict[str, Any] = {}
    for target in targets:
        found = vars(target.module).get("engine_options", {})
        if not isinstance(found, dict) or not found.keys() <= set(_ENGINE_OPTIONS):
            raise DefinitionError(
                f"engine_options in {target.place} must be a dict with keys among {', '.join(_ENGINE_OPTIONS)}."
            )
        options |= found
    return options


def load(argument: str) -> Target:
    # The file and line of a workflow's warning would be one of this command's.
    warnings.formatwarning = lambda message, *_, **__: f"warning: {printable_lines(str(message))}\n"
    if "://" in argument:
        raise DefinitionError("A URL stands where a file or module should. A store's URL goes after --store.")
    place, name = _split(argument)
    return Target(place, name, module_at(place))


def _split(argument: str) -> tuple[str, str | None]:
    """Both a path and a workflow's name may hold colons."""
    if argument.endswith(".py") and Path(argument).is_file():
        return argument, None
    place, suffix, name = argument.partition(".py:" if ".py:" in argument else ":")
    return place + suffix[:-1], name or None


def _workflows_in(value: object) -> Iterator[Workflow]:
    # `isinstance` would wake lazy proxies, such as Django's settings.
    candidates = value if type(value) in (list, tuple) else [value]
    return (each for each in candidates if issubclass(type(each), fanin.Workflow))  # type: ignore[attr-defined]


def _names(workflows: list[Workflow]) -> str:
    return listed([f'"{workflow.name}"' for workflow in workflows], 20)
