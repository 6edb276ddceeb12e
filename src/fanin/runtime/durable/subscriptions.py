"""Events: who subscribes, and the runs that a publication starts."""

from collections.abc import Mapping
from typing import Any

from msgspec import msgpack

from fanin.definition.handlers import arguments_taken
from fanin.definition.workflow import EventFilter, Workflow
from fanin.runtime.durable.catalog import Catalog, Registration, Subscription
from fanin.runtime.durable.starts import Start
from fanin.runtime.execution.effects import Publication
from fanin.runtime.origin import Origin, derived_id, new_id


def subscription_of(workflow: Workflow, registration: Registration, catalog: Catalog) -> Subscription | None:
    if not workflow.events:
        return None
    subscription = Subscription(list(workflow.events), registration.fingerprint)
    if isinstance(workflow.filter, Mapping):
        subscription.match = catalog.codec.encode(dict(workflow.filter), Any, f'The filter of "{workflow.name}"')
    else:
        subscription.coded_filter = workflow.filter is not None
    return subscription


def lets_through(wanted: EventFilter | None, held: bytes) -> bool:
    """A filter that is a function is user code, so this may raise anything."""
    if wanted is None:
        return True
    payload = msgpack.decode(held)
    if isinstance(wanted, Mapping):
        return isinstance(payload, dict) and all(key in payload and payload[key] == wanted[key] for key in wanted)
    return bool(wanted(*(payload,)[: arguments_taken(wanted)]))


async def starts_for(catalog: Catalog, publications: list[Publication]) -> list[Start]:
    """One for each subscriber of each event. An input that does not fit fails its own run, and no other."""
    subscriptions = await catalog.subscriptions()
    now = catalog.link.clock()
    starts = []
    for event, held, id, delay in publications:
        for name, subscription in subscriptions:
            if not any(event == prefix or event.startswith(f"{prefix}:") for prefix in subscription.events):
                continue
            if (wanted := _verdict(catalog, name, subscription, held)) is not False:
                run = new_id(now) if id is None else derived_id(name, "event", event, id)
                origin = Origin(run, now, held, checked=False, event=event, filtered=bool(wanted))
                origin.starts_at = now + delay if delay else None
                starts.append(Start(Registration(name, subscription.fingerprint), origin))
    return starts


def _verdict(catalog: Catalog, name: str, subscription: Subscription, held: bytes) -> bool | None:
    """`None` leaves the question to the run's worker, which has the code and can record an error."""
    if not subscription.coded_filter:
        return lets_through(msgpack.decode(subscription.match) if subscription.match else None, held)
    program = catalog.current.get(name)
    if not (
        program and program.workflow and program.workflow.filter and program.fingerprint == subscription.fingerprint
    ):
        return None
    try:
        return lets_through(program.workflow.filter, held)
    except Exception:
        return None
