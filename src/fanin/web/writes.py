"""The API's routes that start and steer runs."""

from typing import Any

from msgspec import Struct

from fanin.web.calls import Call, about


class Nothing(Struct, forbid_unknown_fields=True):
    pass


class Start(Nothing):
    workflow: str
    input: Any = None
    id: str | None = None
    priority: int = 0
    delay: float | None = None


class Resume(Nothing):
    from_step: str | list[str] | None = None
    upgrade: bool = False


class Signal(Nothing):
    name: str
    value: Any = None


class Publish(Nothing):
    event: str
    payload: Any = None
    id: str | None = None
    delay: float | None = None


async def start(call: Call) -> Any:
    form = await call.body(Start)
    with about("input", id=r"A run's id", priority="priority", delay="delay"):
        run = await call.backend.engine.start(
            form.workflow, form.input, id=form.id, priority=form.priority, delay=form.delay
        )
    return _changed(call, run.id)


async def cancel(call: Call) -> Any:
    await call.body(Nothing)
    run = await call.run()
    cancelled = await run.cancel()
    return _changed(call, run.id) | {"cancelled": cancelled}


async def resume(call: Call) -> Any:
    form, run = await call.body(Resume), await call.run()
    with about("from_step"):
        await run.resume(from_step=form.from_step, upgrade=form.upgrade)
    return _changed(call, run.id)


async def signal(call: Call) -> Any:
    form, run = await call.body(Signal), await call.run()
    with about("value", name=r"(?s)Run .* takes no signal"):
        await run.signal(form.name, form.value)
    return _changed(call, run.id)


async def publish(call: Call) -> Any:
    form = await call.body(Publish)
    with about("payload", id=r"An event's id", event=r"An event", delay="delay"):
        runs = await call.backend.engine.publish(form.event, form.payload, id=form.id, delay=form.delay)
    return {"runs": [_changed(call, run.id) for run in runs]}


def _changed(call: Call, run: str) -> dict[str, Any]:
    """Whoever made a change sees it at once."""
    call.backend.readings.forget(run)
    call.backend.feeds.nudge(run)
    return {"id": run}
