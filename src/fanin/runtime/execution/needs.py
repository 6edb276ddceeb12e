"""From a step's limits to the permits that it needs, and from permits back to words."""

import json
from collections.abc import Sequence
from functools import lru_cache
from os import urandom
from typing import TYPE_CHECKING, Any

from fanin.definition.durations import seconds
from fanin.definition.handlers import arguments_taken
from fanin.definition.policies import Limit
from fanin.runtime.context import Context
from fanin.runtime.execution.scope import ReadOnlyScope
from fanin.runtime.origin import digest
from fanin.stores.batch import Need

if TYPE_CHECKING:
    from fanin.runtime.execution.host import Host

type Needs = tuple[Need, ...]


def needs_of(limits: Sequence[Limit], host: Host, node: int) -> Needs:
    """A limit's `key` is user code, so this may raise anything. Of two bounds on one thing, the tighter counts."""
    needs: dict[str, Need] = {}
    for limit in limits:
        name = (limit.name,) if limit.key is None else (limit.name, _key_value(limit.key, host, node))
        for need in _needs(name, limit.concurrency, limit.rate, seconds(limit.per)):
            if needs.setdefault(need.key, need).capacity > need.capacity:
                needs[need.key] = need
    return tuple(needs.values())


def _key_value(key: Any, host: Host, node: int) -> str:
    count = arguments_taken(key, 2) or 0
    item = host.item(node) if count == 2 and host.facts.item_index(node) is not None else None
    value = str(key(*(Context(ReadOnlyScope(host, node)), item)[:count]))
    return value if len(value) <= 100 else f"{value[:60]}...{digest(value)}"


@lru_cache(1024)
def _needs(name: tuple[str, ...], concurrency: int | None, rate: int | None, per: float) -> Needs:
    """Each period has a key of its own, so that one name can bound both a second and a minute."""
    at_once = () if concurrency is None else (Need(json.dumps(["concurrency", *name]), concurrency),)
    return at_once if rate is None else (*at_once, Need(json.dumps([f"rate/{per:g}", *name]), rate, per))


def holder_name(host: Host, node: int) -> str:
    run = host.origin.id
    return f"{urandom(6).hex()} {len(run)} {run}{host.facts.label(node)}"


def describe_limit(key: str) -> str:
    kind, name, *value = json.loads(key)
    return f'the {kind.partition("/")[0]} limit "{name}"' + (f' for "{value[0]}"' if value else "")


def describe_holder(holder: str) -> str:
    _, length, names = holder.split(" ", 2)
    return f'"{names[int(length) :]}" of run {names[: int(length)]}'
