"""Middleware wraps each attempt."""

from fanin import Retry, Step, Workflow
from tests.engine.flows import Script


async def test_the_first_registered_is_outermost_on_every_attempt(engine_on):
    def noting(name):
        async def middleware(ctx, call_next):
            trail.append(f"{name}({ctx.step}.{ctx.attempt}")
            try:
                return await call_next()
            finally:
                trail.append(f"){name}")

        return middleware

    trail = []
    flow = Workflow("flow", [Step("a", lambda ctx: 1 / (ctx.attempt - 1), retry=Retry(2, delay=0))])
    async with engine_on(middleware=[noting("outer"), noting("inner")]) as engine:
        assert (await engine.run(flow)).result("a") == 1
    assert " ".join(trail) == "outer(a.1 inner(a.1 )inner )outer outer(a.2 inner(a.2 )inner )outer"


async def test_it_may_change_replace_or_fail_the_result(engine_on):
    async def meddle(ctx, call_next):
        if ctx.step == "refused":
            raise PermissionError
        return "cached" if ctx.step == "cached" else (await call_next()).upper()

    script = Script()
    async with engine_on(middleware=[meddle]) as engine:
        state = await (await engine.start(script.workflow("a", "cached", "refused"))).wait()
    assert [state.result("a"), state.result("cached"), state.error.type] == ["A", "cached", "PermissionError"]
    assert script.calls == {"a": 1}
