"""Two fetches in parallel, a report built from both, and an upload.

python examples/report.py
fanin run examples/report.py
"""

import csv
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from fanin import Context, Retry, Workflow

DATA = Path(__file__).parent / "data"


@dataclass
class User:
    id: int
    region: str


@dataclass
class Order:
    user: int
    total: Decimal


@dataclass
class Options:
    bucket: str = "out"
    """The folder that stands in for a storage bucket."""


report = Workflow("report", input=Options)


def rows_of(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@report.step(retry=Retry(attempts=3, on=OSError), timeout=10)
def fetch_users() -> list[User]:
    return [User(int(row["id"]), row["region"]) for row in rows_of("users.csv")]


@report.step(retry=Retry(attempts=3, on=OSError), timeout=10)
def fetch_orders() -> list[Order]:
    return [Order(int(row["user"]), Decimal(row["total"])) for row in rows_of("orders.csv")]


@report.step(depends_on=[fetch_users, fetch_orders])
def build(ctx: Context) -> str:
    region_of = {user.id: user.region for user in ctx.result(fetch_users)}
    revenue = Counter()
    for order in ctx.result(fetch_orders):
        revenue[region_of[order.user]] += order.total
    lines = [f"{region:<8}{total:>10,.2f}" for region, total in [*revenue.most_common(), ("total", revenue.total())]]
    return "\n".join(["Revenue by region", *lines, ""])


@report.step(depends_on=[build])
def upload(ctx: Context[Options]) -> str:
    target = Path(ctx.input.bucket) / "report.txt"
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(ctx.result(build), encoding="utf-8")
    return str(target)


if __name__ == "__main__":
    state = report.run_sync()
    print(state.result(build))
    print("Uploaded to", state.result(upload))
