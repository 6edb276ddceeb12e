"""An order that takes stock and money, waits for approval if it is large, and gives both back if it is refused.

python examples/order_saga.py

Or one command at a time:

fanin run examples/order_saga.py --id big --input '{"cents": 250000}'
fanin signal big approval '{"approved": false, "note": "over budget"}'     (in another terminal)
"""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from fanin import Context, Engine, Fatal, Retry, Workflow, optional

LEDGER = Path("out/shop.db")
NEEDS_APPROVAL = 100_000


@dataclass
class Order:
    product: str = "grinder"
    cents: int = 4_900


@dataclass
class Decision:
    approved: bool
    note: str = ""


def book(ctx: Context, action: str, amount: int) -> None:
    """Stands in for a warehouse and a payment service. Like them, it ignores a key that it has seen."""
    LEDGER.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(LEDGER)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS ledger (key TEXT PRIMARY KEY, run TEXT, action TEXT, amount INT)")
        db.execute(
            "INSERT OR IGNORE INTO ledger VALUES (?, ?, ?, ?)", (ctx.idempotency_key, ctx.run_id, action, amount)
        )


order = Workflow("order", input=Order, step_retry=Retry(attempts=3))


@order.step
def reserve(ctx: Context[Order]) -> None:
    book(ctx, "reserve", 1)


@reserve.undo
def release(ctx: Context[Order]) -> None:
    book(ctx, "release", -1)


@order.step(depends_on=[reserve])
def charge(ctx: Context[Order]) -> int:
    book(ctx, "charge", ctx.input.cents)
    return ctx.input.cents


@charge.undo
def refund(ctx: Context[Order]) -> None:
    book(ctx, "refund", -ctx.result(charge))


approval = order.wait_for(
    "approval",
    type=Decision,
    timeout=timedelta(days=2),
    depends_on=[charge],
    when=lambda ctx: ctx.input.cents >= NEEDS_APPROVAL,
)


@order.step(depends_on=[charge, optional(approval)])
def ship(ctx: Context[Order]) -> str:
    if ctx.input.cents >= NEEDS_APPROVAL and not (decision := ctx.result(approval)).approved:
        raise Fatal(f"The order was refused: {decision.note}")
    book(ctx, "ship", 1)
    return f"shipped one {ctx.input.product}"


async def main() -> None:
    LEDGER.parent.mkdir(exist_ok=True)
    cases = {
        "small": (Order(), None),
        "approved": (Order("roaster", 250_000), Decision(True)),
        "refused": (Order("roaster", 900_000), Decision(False, "over budget")),
    }
    async with Engine("sqlite:///out/orders.db", workflows=[order]) as engine:
        for name, (details, decision) in cases.items():
            run = await engine.start(order, details)
            if decision:
                await run.signal(approval, decision)
            state = await run.wait()
            with closing(sqlite3.connect(LEDGER)) as db:
                entries = db.execute("SELECT action FROM ledger WHERE run = ? ORDER BY rowid", (run.id,)).fetchall()
            print(f"{name}: {state.status} after {', '.join(action for (action,) in entries)}")


if __name__ == "__main__":
    asyncio.run(main())
