"""Workflows whose steps start the moment their dependencies have succeeded, and whose runs survive crashes.

Each name is imported on first use, so that a program pays only for what it needs.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fanin.definition.graph import Graph
    from fanin.definition.policies import Limit, Retry
    from fanin.definition.step import Step, optional
    from fanin.definition.timetable import Cron, Every
    from fanin.definition.workflow import Workflow
    from fanin.errors import (
        DefinitionError,
        EncodingError,
        FaninError,
        Fatal,
        InvalidInput,
        PayloadConflict,
        ResultUnavailable,
        RetryAfter,
        RunConflict,
        RunFailed,
        StoreError,
        StoreUnavailable,
        UnknownRun,
        UnknownWorkflow,
        WorkerLost,
    )
    from fanin.runtime.context import Context
    from fanin.runtime.durable.engine import Engine
    from fanin.runtime.durable.listings import (
        Page,
        RunSummary,
        ScheduleInfo,
        SubscriptionInfo,
        WorkerInfo,
        WorkflowInfo,
    )
    from fanin.runtime.durable.observer import Load, Observer
    from fanin.runtime.durable.run import Run
    from fanin.runtime.durable.sync import SyncClient, SyncRun
    from fanin.runtime.failures import StepError
    from fanin.runtime.local import LocalRun
    from fanin.runtime.state import RunState, RunStatus
    from fanin.runtime.step_state import StepState, StepStatus
    from fanin.runtime.transitions import Transition
    from fanin.runtime.values.codec import Codec
    from fanin.runtime.waits import Wait, WaitKind

_HOMES = {
    "definition.graph": "Graph",
    "definition.policies": "Limit Retry",
    "definition.step": "Step optional",
    "definition.timetable": "Cron Every",
    "definition.workflow": "Workflow",
    "errors": "DefinitionError EncodingError FaninError Fatal InvalidInput PayloadConflict ResultUnavailable "
    "RetryAfter RunConflict RunFailed StoreError StoreUnavailable UnknownRun UnknownWorkflow WorkerLost",
    "runtime.context": "Context",
    "runtime.durable.engine": "Engine",
    "runtime.durable.listings": "Page RunSummary ScheduleInfo SubscriptionInfo WorkerInfo WorkflowInfo",
    "runtime.durable.observer": "Load Observer",
    "runtime.durable.run": "Run",
    "runtime.durable.sync": "SyncClient SyncRun",
    "runtime.failures": "StepError",
    "runtime.local": "LocalRun",
    "runtime.state": "RunState RunStatus",
    "runtime.step_state": "StepState StepStatus",
    "runtime.transitions": "Transition",
    "runtime.values.codec": "Codec",
    "runtime.waits": "Wait WaitKind",
}

__all__ = [
    "Codec",
    "Context",
    "Cron",
    "DefinitionError",
    "EncodingError",
    "Engine",
    "Every",
    "FaninError",
    "Fatal",
    "Graph",
    "InvalidInput",
    "Limit",
    "Load",
    "LocalRun",
    "Observer",
    "Page",
    "PayloadConflict",
    "ResultUnavailable",
    "Retry",
    "RetryAfter",
    "Run",
    "RunConflict",
    "RunFailed",
    "RunState",
    "RunStatus",
    "RunSummary",
    "ScheduleInfo",
    "Step",
    "StepError",
    "StepState",
    "StepStatus",
    "StoreError",
    "StoreUnavailable",
    "SubscriptionInfo",
    "SyncClient",
    "SyncRun",
    "Transition",
    "UnknownRun",
    "UnknownWorkflow",
    "Wait",
    "WaitKind",
    "WorkerInfo",
    "WorkerLost",
    "Workflow",
    "WorkflowInfo",
    "optional",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"fanin.{home}"), name)
                return value
        raise AttributeError(f"module 'fanin' has no attribute {name!r}")

    def __dir__():
        return __all__
