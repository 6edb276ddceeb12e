"""The API's routes that change nothing."""

from typing import Any

from fanin import RunStatus, StepState, StepStatus
from fanin.web.calls import Call, about, whole_number
from fanin.web.problems import Problem, invalid
from fanin.web.shapes import brief, detail, drawing, preview

MAX_PAGE = 1000
MAX_EXPLAINED = 100


async def overview(call: Call) -> Any:
    return await call.backend.overview.summary()


async def attention(call: Call) -> Any:
    return await call.backend.attention.report()


async def workflows(call: Call) -> Any:
    return {"items": [info.to_dict() for info in await call.backend.engine.workflows()]}


async def workflow_graph(call: Call) -> Any:
    return drawing(await call.backend.engine.graph(call.path("name")))


async def workers(call: Call) -> Any:
    return {"items": [info.to_dict() for info in await call.backend.engine.workers()]}


async def schedules(call: Call) -> Any:
    return {"items": [info.to_dict() for info in await call.backend.engine.schedules()]}


async def subscriptions(call: Call) -> Any:
    return {"items": [info.to_dict() for info in await call.backend.engine.subscriptions()]}


async def runs(call: Call) -> Any:
    explain = call.flag("explain", default=False)
    limit = call.number("limit", 100, 1, MAX_EXPLAINED if explain else MAX_PAGE)
    status = call.choice("status", list(RunStatus))
    with about("workflow", cursor="cursor"):
        page = await call.backend.engine.list_runs(
            workflow=call.text("workflow"), status=status, limit=limit, cursor=call.text("cursor")
        )
    if not explain:
        return page.to_dict()
    explained = zip(page, await call.backend.overview.holdups(page), strict=True)
    return {"items": [run.to_dict() | {"holdup": holdup} for run, holdup in explained], "cursor": page.cursor}


async def run(call: Call) -> Any:
    results = call.flag("results", default=True)
    return (await call.state(fresh=True)).to_dict(results=results)


async def graph(call: Call) -> Any:
    return drawing((await call.state()).graph())


async def previews(call: Call) -> Any:
    state = await call.state()
    return {"input_preview": preview(state.input), "payload_preview": preview(state.payload)}


async def run_input(call: Call) -> Any:
    return (await call.state()).to_dict()["input"]


async def payload(call: Call) -> Any:
    return (await call.state(fresh=True)).to_dict()["payload"]


async def step(call: Call) -> Any:
    return detail(await _step(call))


async def result(call: Call) -> Any:
    found = await _step(call, fresh=True)
    if found.status not in (StepStatus.DONE, StepStatus.UNDONE):
        raise Problem(409, "conflict", f'"{found.name}" has no result: it is {found.status}.')
    return found.to_dict()["result"]


async def items(call: Call) -> Any:
    status = call.choice("status", list(StepStatus))
    offset, limit = call.number("offset", 0, 0, 10**9), call.number("limit", 100, 1, MAX_PAGE)
    found = await _step(call)
    chosen = found.items if status is None else found.items_with(status)
    page = [{"index": _index(item), **brief(item)} for item in chosen[offset : offset + limit]]
    return {"items": page, "total": len(chosen)}


async def _step(call: Call, *, fresh: bool = False) -> StepState:
    """The step in the path or, with `?item=`, one of its items."""
    state, name = await call.state(fresh=fresh), call.path("step")
    if (found := state.steps.get(name)) is None:
        raise Problem(404, "unknown_step", f'Run "{state.id}" has no step "{name:.500}".', "step")
    if (item := call.text("item")) is None:
        return found
    if not found.items:
        raise invalid("item", f'"{name}" has no items.')
    return found.items[whole_number("item", item, 0, len(found.items) - 1)]


def _index(item: StepState) -> int:
    return int(item.name.rpartition("[")[2].removesuffix("]"))
