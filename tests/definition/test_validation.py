"""What `validate()` refuses, and how it says so."""

import warnings
from datetime import timedelta
from functools import partial, wraps

import pytest

from fanin import DefinitionError, Limit, Retry, Step, Workflow, optional


async def nothing():
    pass


def step(name, *depends_on, **options):
    return Step(name, nothing, depends_on=depends_on or None, **options)


def problems(*steps, **options):
    with pytest.raises(DefinitionError) as caught:
        Workflow("w", steps, **options).validate()
    assert all(problem in str(caught.value) for problem in caught.value.problems[:50])
    return caught.value.problems


def test_all_problems_come_at_once():
    found = problems(
        step("a", "b"),
        step("b", "a"),
        step("c", "c"),
        step("fetch_users", timeout=-1),
        step("merge", "fetch_user"),
        step("merge"),
        Step("e", lambda one, two: None),
    )
    assert found == [
        'step "merge" is a duplicate: two steps have that name. Give one another name=.',
        'step "c" depends on itself.',
        'step "fetch_users": timeout must be seconds or a timedelta, more than 0 and under 1,000 years, not -1.',
        'step "merge" depends on "fetch_user", which does not exist. Did you mean "fetch_users"?',
        'step "e": the handler must take (ctx) or nothing.',
        "these steps form a cycle, each waiting for the one before: a -> b -> a.",
    ]


@pytest.mark.parametrize(
    ("steps", "path"),
    [
        ([step("a", "c"), step("b", "a"), step("c", "b"), step("behind", "c")], "a -> b -> c -> a"),
        ([step("a", optional("b")), step("b", "a")], "a -> b -> a"),
        ([step("a"), step("b", "a", on_failure="a")], "a -> b -> a"),
        ([step("a", on_success="b"), step("b", on_success="a")], "a -> b -> a"),
        ([step("a"), step("c"), step("d", on_success="c")], "c -> d -> c"),
        ([step("a", on_success="t"), step("t", "b"), step("b", "a")], "t -> b -> t"),
    ],
)
def test_a_cycle_through_any_kind_of_edge_is_shown_with_its_path(steps, path):
    assert any("cycle" in problem and path in problem for problem in problems(*steps))


def test_a_long_cycle_is_shortened():
    [problem] = problems(*(step(f"s{number}", f"s{(number - 1) % 5000}") for number in range(5000)))
    assert "s0 -> s1 -> s2" in problem and problem.endswith("s4999 -> s0.") and len(problem) < 500


@pytest.mark.parametrize(
    ("steps", "parallel", "message"),
    [
        ([], None, "has no steps"),
        ([nothing], None, "is not a step"),
        ([step("")], None, "name must be text"),
        ([step(5)], None, "name must be text"),
        ([step([])], None, "name must be text"),
        ([step("a"), step("b", nothing)], None, "not a step or its name"),
        ([step("a"), step("b", ["a"])], None, "not a step or its name"),
        ([step("a"), Step("b", nothing, depends_on="a")], None, "depends_on must be a list, as in ['a']"),
        ([step("b", step("elsewhere"))], None, '"elsewhere", which does not exist'),
        ([step("a", on_failure="a")], None, "routes on_failure to itself"),
        ([step("a", on_success="notfy"), step("notify")], None, 'Did you mean "notify"?'),
        ([step("a"), step("b", on_failure="a")], None, 'step "b" routes back to "a"'),
        ([step("a", "b"), step("b")], False, 'depends on the later step "b"'),
        ([step("a", on_success="c"), step("b"), step("c")], None, 'step "b" can never run'),
        ([step("a", on_failure="h"), step("h"), step("join", "a", "h")], None, 'step "join" can never run'),
        ([step("a", on_success="x", on_failure="y"), step("x"), step("y"), step("z", "x", "y")], None, "never run"),
        ([step("a", on_failure="tidy"), step("tidy", always=True)], None, "cannot be an on_success or on_failure"),
        ([step("tidy", always=True), step("a", "tidy")], None, "only clean-up may depend on"),
        ([step("tidy", always=True), step("a")], None, "must come last"),
    ],
)
def test_a_bad_graph_is_refused(steps, parallel, message):
    assert any(message in problem for problem in problems(*steps, parallel=parallel))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("timeout", value) for value in (0, "5", True, float("nan"), float("inf"), timedelta(seconds=-1))),
        *(("retry", value) for value in (3, Retry, Retry(0), Retry(2.5), Retry(delay=-1), Retry(backoff=0))),
        *(("retry", value) for value in (Retry(max_delay=None), Retry(on="ValueError"), Retry(on=int))),
        ("retry", Retry(jitter="no")),
        ("priority", "high"),
        ("cost", -1),
        ("executor", "gpu"),
        ("when", False),
        ("when", nothing),
        ("when", lambda one, two: True),
        ("always", "yes"),
        ("allow_failure", 1),
        ("queue", ""),
        ("limits", Limit("db", concurrency=1)),
    ],
)
def test_a_bad_step_option_is_named(option, value):
    [problem] = problems(step("a", **{option: value}))
    assert problem.startswith('step "a": ') and option in problem.lower()


@pytest.mark.parametrize(
    ("option", "value"),
    [("parallel", "yes"), ("fail_fast", None), ("step_retry", 3), ("step_timeout", 0), ("timeout", -1), ("input", {})],
)
def test_a_bad_workflow_option_is_named(option, value):
    [problem] = problems(step("a"), **{option: value})
    assert problem.startswith(option)


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(DefinitionError, match='Did you mean "depends_on"'):
        Step("a", nothing, depend_on=[])


def test_bad_maps_and_timers_are_refused():
    workflow = Workflow("w", [step("items")])
    workflow.map(over="item", name="each", concurrency=0)(lambda ctx: None)
    workflow.sleep("nap", -1)
    found = " ".join(problems(*workflow.steps))
    assert all(part in found for part in ('mean "items"', "(ctx, item)", "concurrency must", "duration must"))


def generator():
    yield


def injecting(handler):
    @wraps(handler)
    def wrapper(ctx):
        return handler(ctx, "database")

    return wrapper


def passing_on(handler):
    @wraps(handler)
    def wrapper(*args, **kwargs):
        return handler(*args, **kwargs)

    return wrapper


class Service:
    async def __call__(self, ctx):
        return ctx.input

    def method(self, ctx):
        return ctx.input


@pytest.mark.parametrize(
    "handler", [None, "name", generator, lambda ctx, *, key: 0, passing_on(lambda one, two: 0), Service.method]
)
def test_a_wrong_handler_is_refused(handler):
    assert "the handler" in problems(Step("a", handler))[0]


@pytest.mark.parametrize(
    "handler",
    [
        lambda: 7,
        lambda number=7: number,
        lambda ctx, extra=0, *, key=0: ctx.input,
        lambda *args: args[0].input,
        lambda ctx: Service()(ctx),
        partial(lambda number, ctx: number, 7),
        Service(),
        Service().method,
        passing_on(lambda: 7),
        passing_on(Service().__call__),
        injecting(lambda ctx, database: ctx.input),
    ],
)
async def test_a_handler_is_any_callable_of_ctx_or_nothing(handler):
    assert (await Workflow("w", [Step("a", handler)]).run(7)).result("a") == 7


def test_a_process_handler_must_be_findable():
    assert "top of a module" in problems(Step("a", lambda: 1, executor="process"))[0]


def test_a_flood_of_problems_is_cut_short():
    with pytest.raises(DefinitionError, match=r"(?s)has 200 problems.*and 150 more\.$"):
        Workflow("w", [step(f"s{number}", "x") for number in range(200)]).validate()


def test_a_loose_step_in_an_inferred_parallel_workflow_gets_a_warning():
    with pytest.warns(UserWarning, match='so "loose" will start at once') as caught:
        Workflow("w", [step("a"), step("loose"), step("b", "a"), step("tidy", always=True)]).validate()
    assert caught[0].filename == __file__


def test_no_warning_where_the_meaning_is_plain():
    with warnings.catch_warnings(action="error"):
        Workflow("w", [step("a"), step("loose"), step("b", "a")], parallel=True).validate()
        Workflow("w", [step("a"), step("b", on_failure="h"), step("h"), step("c", optional("a"))]).validate()
        Workflow("w", [Step("a", nothing, depends_on=[]), step("tidy", always=True)]).validate()


@pytest.mark.parametrize("use", [Workflow.validate, Workflow.graph, Workflow.run_sync])
def test_validating_running_and_drawing_check_and_then_freeze(use):
    workflow = Workflow("w", [step("a", "b")])
    with pytest.raises(DefinitionError, match="does not exist"):
        use(workflow)
    workflow.step(nothing, name="b")
    use(workflow)
    with pytest.raises(DefinitionError, match="frozen"):
        workflow.step(nothing)
