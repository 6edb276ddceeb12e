"""Copies of a workflow in which some handlers are stand-ins."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from fanin.definition.names import name_of, nearest
from fanin.definition.step import SleepStep, Step, WaitStep
from fanin.definition.workflow import Workflow
from fanin.errors import DefinitionError

type Handlers = Mapping[Any, Callable[..., Any]]
"""By step, or by its name."""


def replace(workflow: Workflow, handlers: Handlers | None = None, *, undos: Handlers | None = None) -> Workflow:
    """A copy of the workflow with these handlers and undos. The original is not changed, nor frozen.

    A stand-in's result is still checked against, and restored to, the real handler's return annotation.
    """
    steps = list(workflow.steps)
    places = {name_of(step): place for place, step in enumerate(steps) if isinstance(step, Step)}
    for place in places.values():
        steps[place] = copy(steps[place])

    def find(reference: object) -> Step[Any]:
        if (name := name_of(reference)) not in places:
            raise DefinitionError(f'Workflow "{workflow.name}" has no step "{name}" to replace.{nearest(name, places)}')
        return steps[places[name]]

    for reference, handler in (handlers or {}).items():
        if isinstance(step := find(reference), SleepStep | WaitStep):
            raise DefinitionError(f'Step "{step.name}" has no handler to replace. Skip time, or send its signal.')
        _stand_in(step, handler)
    for reference, handler in (undos or {}).items():
        if (step := find(reference)).undo_step is None:
            raise DefinitionError(f'Step "{step.name}" has no undo to replace.')
        step.undo_step = copy(step.undo_step)
        _stand_in(step.undo_step, handler)
    twin = copy(workflow)
    twin.steps, twin._plan, twin._program = steps, None, None
    return twin


def _stand_in(step: Step[Any], handler: Callable[..., Any]) -> None:
    step.replaced = step.replaced or step.handler
    step.handler = handler.handler if isinstance(handler, Step) else handler
    # A stand-in is often a closure or a mock, which another process could neither find nor report to.
    step.executor = None
