"""From a workflow as written to its plan, or to every reason why there is none."""

import warnings
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from fanin.definition.durations import duration_problem, seconds
from fanin.definition.handlers import awaited_with, handler_problem
from fanin.definition.names import MAX_NAME_LENGTH, listed, name_of, name_problem, nearest
from fanin.definition.options import step_problems, workflow_problems
from fanin.definition.plan import Plan
from fanin.definition.shape import Shape
from fanin.definition.soundness import graph_problems
from fanin.definition.step import MapStep, OptionalDependency, SleepStep, Step, WaitStep
from fanin.errors import DefinitionError

if TYPE_CHECKING:
    from fanin.definition.workflow import Workflow

_MOST_SHOWN = 50
_PACKAGE = __file__.removesuffix("compiler.py").removesuffix("definition/")


class Compiler:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.problems = [problem for problem in workflow_problems(workflow) if problem]
        self.steps: list[Step[Any]] = list(workflow.steps)
        self.index = _index_if_all_is_well(self.steps)
        if not self.index:
            self.steps, self.index = [], {}
            for step in workflow.steps:
                self._admit(step)
        if not workflow.steps:
            self.problems.append("it has no steps. Add one with @workflow.step")
        inferred = any(step.depends_on is not None for step in self.steps)
        parallel = inferred if workflow.parallel is None else workflow.parallel
        self.shape = Shape(
            workflow.name, list(self.index), [], parallel, workflow.fail_fast, _seconds(workflow.timeout)
        )
        self.shape.chains = {option: name_of(target) for option, target in workflow.chains.items()}

    def compile(self) -> Plan:
        self._add_steps()
        plan = Plan(self.shape, self.index)
        self.problems += graph_problems(plan)
        if self.problems:
            raise self._error()
        if self.workflow.parallel is None and self.shape.parallel:
            self._warn_of_loose_steps(plan)
        return plan

    def _add_steps(self) -> None:
        """Large graphs are made of plain steps that list a few others, often the same as the step before."""
        required = self.shape.required
        written: object = None
        found: tuple[int, ...] | None = ()
        for number, step in enumerate(self.steps):
            if not step.plain:
                self._add_dependencies(number, step)
                self._add_options(number, step)
                continue
            if step.depends_on != written:
                written = step.depends_on
                found = self._look_up(written)
            if found is None or number in found:
                self._add_dependencies(number, step)
            else:
                required.append(found)
            step.awaited_with = awaited_with(step.handler)
            if step.awaited_with is None and (problem := handler_problem("the handler", step.handler)):
                self.problems.append(f'step "{step.name}": {problem}')

    def _look_up(self, written: object) -> tuple[int, ...] | None:
        """The numbers of a list of distinct names or of distinct steps. Anything else needs a closer look."""
        if type(written) is not tuple or not written:
            return () if written in (None, ()) else None
        names = tuple(map(_step_name, written)) if type(written[0]) is Step else written
        try:
            if len(names) == 1:
                return (self.index[names[0]],)
            found: tuple[int, ...] = itemgetter(*names)(self.index)
        except KeyError, TypeError:
            return None
        return found if len(set(found)) == len(found) else None

    def _admit(self, step: object) -> None:
        if not isinstance(step, Step):
            self.problems.append(f"{step!r:.80} is not a step. Wrap it as Step(name, handler)")
        elif problem := name_problem("a step's name", step.name):
            self.problems.append(problem)
        elif step.name in self.index:
            self.problems.append(f'step "{step.name}" is a duplicate: two steps have that name. Give one another name=')
        else:
            self.index[step.name] = len(self.steps)
            self.steps.append(step)

    def _find(self, step: Step[Any], verb: str, reference: object) -> int | None:
        name = reference.name if isinstance(reference, Step) else reference
        if not isinstance(name, str):
            self.problems.append(f'step "{step.name}" {verb} {reference!r:.80}, which is not a step or its name')
        elif name == step.name:
            self.problems.append(f'step "{name}" {verb} itself')
        elif name in self.index:
            return self.index[name]
        else:
            hint = nearest(name, self.index) if len(self.problems) < _MOST_SHOWN else ""
            self.problems.append(f'step "{step.name}" {verb} "{name}", which does not exist.{hint}')
        return None

    def _add_dependencies(self, number: int, step: Step[Any]) -> None:
        required: dict[int, None] = {}
        optional: dict[int, None] = {}
        if isinstance(step.depends_on, tuple):
            for entry in step.depends_on:
                is_optional = isinstance(entry, OptionalDependency)
                if (found := self._find(step, "depends on", entry.step if is_optional else entry)) is not None:
                    (optional if is_optional else required)[found] = None
        elif step.depends_on is not None:
            self.problems.append(f'step "{step.name}": depends_on must be a list, as in [{step.depends_on!r}]')
        if isinstance(step, MapStep) and (over := self._find(step, "maps over", step.over)) is not None:
            self.shape.maps[number] = over
            required[over] = None
        self.shape.required.append(tuple(required))
        if optional:
            self.shape.optional[number] = tuple(found for found in optional if found not in required)

    def _add_options(self, number: int, step: Step[Any]) -> None:
        shape = self.shape
        self.problems += (f'step "{step.name}": {problem}' for problem in step_problems(step) if problem)
        for verb, reference, routes in (
            ("routes on_success to", step.on_success, shape.on_success),
            ("routes on_failure to", step.on_failure, shape.on_failure),
        ):
            if reference is not None and (target := self._find(step, verb, reference)) is not None:
                routes[number] = target
        for option, steps in (
            (step.always, shape.always),
            (step.allow_failure, shape.allow_failure),
            (step.when, shape.conditional),
            (step.undo_step, shape.undoable),
        ):
            if option:
                steps.append(number)
        if isinstance(step, SleepStep):
            shape.sleeps[number] = _seconds(step.duration) or 0.0
        elif isinstance(step, WaitStep):
            shape.signals[number] = _seconds(step.timeout)

    def _error(self) -> DefinitionError:
        problems = [problem if problem[-1] in ".?" else f"{problem}." for problem in self.problems]
        if len(problems) == 1:
            return DefinitionError(f'Workflow "{self.workflow.name}" is not valid: {problems[0]}', problems)
        lines = [f'Workflow "{self.workflow.name}" has {len(problems):,} problems:', *problems[:_MOST_SHOWN]]
        if len(problems) > _MOST_SHOWN:
            lines.append(f"and {len(problems) - _MOST_SHOWN:,} more.")
        return DefinitionError("\n  - ".join(lines), problems)

    def _warn_of_loose_steps(self, plan: Plan) -> None:
        loose = [
            plan.names[root]
            for root in plan.roots
            if self.steps[root].depends_on is None and not self._has_edge(plan, root)
        ]
        if loose:
            warnings.warn(
                f'Workflow "{plan.shape.name}" is parallel because a step has depends_on, so {listed(loose)} will '
                "start at once, not in the order written. To mean that, give it depends_on=[] or set parallel=True.",
                skip_file_prefixes=(_PACKAGE,),
                stacklevel=2,
            )

    def _has_edge(self, plan: Plan, step: int) -> bool:
        """Clean-up that waits for everything says nothing about where a step belongs."""
        return any(other not in plan.cleanup or self.steps[other].depends_on for other in plan.dependents[step])


def _index_if_all_is_well(steps: list[Step[Any]]) -> dict[str, int]:
    """Checks all the names together. It is empty if any needs a closer look."""
    names = list(map(_step_name, steps))
    if set(map(type, names)) != {str} or max(map(len, names)) > MAX_NAME_LENGTH or not "".join(names).isprintable():
        return {}
    index = dict(zip(names, range(len(names)), strict=True))
    return index if len(index) == len(names) and "" not in index else {}


def _step_name(step: object) -> Any:
    return step.name if isinstance(step, Step) else None


def _seconds(duration: Any) -> float | None:
    """A bad duration has been reported already."""
    return None if duration_problem("", duration, zero=True) else seconds(duration)
