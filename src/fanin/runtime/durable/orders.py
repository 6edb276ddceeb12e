"""Cancels, resumes and signals that are made at one moment, in as few commits as will hold them."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from fanin.runtime.durable.link import Link
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.writer import MAX_BATCH_BYTES
from fanin.stores.batch import RUNNING, Batch, Message, Write


class Order(Struct):
    """A change to one run by someone who does not own it."""

    messages: list[Message]
    write: Write | None = None


class Receipt(NamedTuple):
    written: bool
    delivered: bool


async def send_orders(link: Link, orders: list[Order]) -> list[Receipt]:
    receipts = []
    for group in _groups(orders):
        writes = [order.write for order in group if order.write]
        batch = Batch(link.clock(), writes=writes, messages=[message for order in group for message in order.messages])
        ended = [write.run for write in writes if write.leave and write.leave.status != RUNNING]
        reply = await link.send(batch, Notice(work=True, ended=ended))
        refused, over = set(reply.refused), {batch.messages[position].run for position in reply.undelivered}
        for order in group:
            written = order.write is not None and order.write.run not in refused
            receipts.append(Receipt(written, all(message.run not in over for message in order.messages)))
    return receipts


def _groups(orders: list[Order]) -> Iterator[list[Order]]:
    """A batch has at most one write for each run."""
    group: list[Order] = []
    written: set[str] = set()
    size = 0
    for order in orders:
        if size > MAX_BATCH_BYTES or (order.write and order.write.run in written):
            yield group
            group, written, size = [], set(), 0
        group.append(order)
        size += sum(len(message.data) for message in order.messages)
        if order.write:
            written.add(order.write.run)
            size += len(order.write.chunk or b"")
    yield group
