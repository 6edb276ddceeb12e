"""Handlers and names in the less usual forms that people give them."""

from __future__ import annotations

import functools
from collections.abc import Awaitable
from dataclasses import dataclass
from enum import StrEnum

import pytest

from fanin import Retry, RunFailed, Step, Workflow, testing


@dataclass
class Count:
    n: int


async def count(n=1) -> Count:
    return Count(n)


def deferred() -> Awaitable[Count]:
    return count()


class Decorated:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self):
        return self.__wrapped__()


@pytest.mark.parametrize("handler", [deferred, Decorated(count), Decorated(functools.partial(count, 1))])
def test_a_result_is_restored_through_any_wrapping(handler):
    assert testing.run_sync(Workflow("w", [Step("a", handler)])).result("a") == Count(1)


def test_a_postponed_annotation_may_name_a_local_class():
    @dataclass
    class Local:
        n: int

    def handler() -> list[Local]:
        return [Local(1)]

    assert testing.run_sync(Workflow("w", [Step("a", handler)])).result("a") == [Local(1)]


def test_an_annotation_that_only_a_type_checker_can_read_means_plain_data():
    def handler() -> functools._OnlyInTheStubs:
        return 1

    assert testing.run_sync(Workflow("w", [Step("a", handler)])).result("a") == 1


def test_names_may_be_members_of_a_string_enum():
    class Name(StrEnum):
        FIRST = "first"
        SECOND = "second"

    steps = [Step(Name.FIRST, count), Step(Name.SECOND, lambda ctx: ctx.result(Name.FIRST).n, depends_on=[Name.FIRST])]
    workflow = Workflow("w", steps)
    assert workflow.run_sync().result("second") == 1
    assert testing.run_sync(workflow, replace={Name.FIRST: lambda: Count(2)}).result(Name.SECOND) == 2


def test_a_maps_item_may_have_a_default():
    workflow = Workflow("w", [Step("a", lambda: [1, 2])])
    doubled = workflow.map(over="a", name="b")(lambda ctx, item=0: item * 2)
    assert workflow.run_sync().result(doubled) == [2, 4]


def test_a_condition_that_returns_a_coroutine_is_not_taken_for_true():
    with pytest.raises(RunFailed, match="when= returned a coroutine"):
        Workflow("w", [Step("a", count, when=lambda: count())]).run_sync()


def test_retry_takes_a_union_of_errors():
    step = Step("a", lambda ctx: 1 // (ctx.attempt - 1), retry=Retry(delay=0, on=KeyError | ZeroDivisionError))
    assert Workflow("w", [step]).run_sync().steps["a"].attempts == 2
