"""Every night, load a folder of CSV files into SQLite, each file as an item of a map.

python examples/nightly_etl.py [FOLDER [DATABASE]]    load once, now
fanin run examples/nightly_etl.py                     the same, durably
fanin worker examples/nightly_etl.py                  load at 02:30 every night
"""

import csv
import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from fanin import Context, Cron, Fatal, Retry, RunFailed, Workflow

# A form that could be read in two ways, such as 01/02/2027 or 1.234, is refused and not guessed at.
FORMS = {
    "day": (r"\d{4}-\d\d-\d\d", "2027-01-31"),
    "product": (r"(?s).+", "tea"),
    "quantity": (r"-?\d{1,9}(\.00?)?", "12"),
    "price": (r"-?\d{1,9}(\.\d\d?)?|-?\d(\.\d{1,12})?[eE][+-]?0?[0-8]", "1249.50"),
}


@dataclass
class Paths:
    folder: str = str(Path(__file__).parent / "data" / "sales")
    database: str = "out/sales.db"


# Without fail-fast, one bad file does not stop the others. Mend it and resume: only that file is loaded again.
etl = Workflow("nightly-etl", input=Paths, fail_fast=False, schedule=Cron("30 2 * * *", tz="Europe/Paris"))


@etl.step
def find_files(ctx: Context[Paths]) -> list[str]:
    files = sorted(path.name for path in Path(ctx.input.folder).glob("*.csv", case_sensitive=False))
    if not files:
        raise Fatal(f"{ctx.input.folder} has no .csv files. Name the folder that holds them.")
    return files


@etl.step
def create_table(ctx: Context[Paths]) -> None:
    Path(ctx.input.database).parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(ctx.input.database)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS sales (file TEXT, day TEXT, product TEXT, quantity INT, cents INT)")
        db.execute("CREATE INDEX IF NOT EXISTS sales_by_file ON sales (file)")


@etl.map(over=find_files, depends_on=[create_table], concurrency=4, retry=Retry(5, on=sqlite3.OperationalError))
def load(ctx: Context[Paths], file: str) -> int:
    """Replaces the file's rows in one transaction, so running it twice does no harm."""
    rows = [(file, *sale) for sale in sales_in(Path(ctx.input.folder) / file)]
    with closing(sqlite3.connect(ctx.input.database)) as db, db:
        db.execute("DELETE FROM sales WHERE file = ?", (file,))
        db.executemany("INSERT INTO sales VALUES (?, ?, ?, ?, ?)", rows)
    return len(rows)


@etl.step(depends_on=[load])
def revenue_by_day(ctx: Context[Paths]) -> dict[str, Decimal]:
    with closing(sqlite3.connect(ctx.input.database)) as db:
        days = db.execute("SELECT day, sum(quantity * cents) FROM sales GROUP BY day ORDER BY day")
        return {day: Decimal(cents).scaleb(-2) for day, cents in days}


def sales_in(path: Path) -> Iterator[tuple[str, str, int, int]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            delimiter = max(",;\t", key=file.readline().count)
            file.seek(0)
            reader = csv.reader(file, delimiter=delimiter, strict=True)
            rows = (cells for row in reader if any(cells := [cell.strip() for cell in row]))
            header = [name.lower() for name in next(rows, [])]
            if any(header.count(name) != 1 for name in FORMS):
                raise ValueError(f"the first row must name the columns {', '.join(FORMS)}, once each")
            for row in rows:
                if len(row) != len(header):
                    raise ValueError(f"it has {len(row)} values, and the header has {len(header)}")
                yield sale_of(dict(zip(header, row, strict=True)))
        except UnicodeError:
            raise Fatal(f"{path.name} is not UTF-8. Save it as CSV UTF-8.") from None
        except (ValueError, csv.Error) as error:
            raise Fatal(f"{path.name}, line {reader.line_num or 1}: {error}.") from None


def sale_of(row: dict[str, str]) -> tuple[str, str, int, int]:
    for column, (pattern, example) in FORMS.items():
        if not re.fullmatch(pattern, row[column]):
            raise ValueError(f"the {column} is {row[column]!r:.40}. Write it like {example}")
    if (cents := Decimal(row["price"]) * 100) % 1:
        raise ValueError(f"the price is {row['price']!r}. Round it to whole cents")
    return date.fromisoformat(row["day"]).isoformat(), row["product"], int(Decimal(row["quantity"])), int(cents)


if __name__ == "__main__":
    try:
        state = etl.run_sync(Paths(*sys.argv[1:3]))
    except RunFailed as failure:
        sys.exit(failure.state.error.message)
    print(f"Loaded {sum(state.result(load))} rows from {len(state.result(load))} files.")
    for day, revenue in state.result(revenue_by_day).items():
        print(f"{day}{revenue:>12,}")
