"""Listing, counting and pruning runs.

A filter on workflow or status picks rows of `counts`, and each of those is one range of an index.
"""

from collections import Counter
from collections.abc import Sequence

from fanin.stores.batch import RunRow
from fanin.stores.sqlite import runs
from fanin.stores.sqlite.changes import count_change
from fanin.stores.sqlite.database import Database
from fanin.stores.sqlite.runs import NAMED_RUNS, ROW, ROW_TYPES

_KINDS = "c.ns = $ns AND c.runs > 0 AND c.workflow = coalesce(?, c.workflow) AND c.status = coalesce(?, c.status)"
_OF_KIND = "ns = $ns AND workflow = c.workflow AND status = c.status"
_PAGE = f"""
    SELECT r.seq, {ROW} FROM counts c CROSS JOIN runs r ON r.seq IN (
        SELECT seq FROM runs INDEXED BY runs_by_status WHERE {_OF_KIND} AND seq < ? ORDER BY seq DESC LIMIT ?
    ) WHERE {_KINDS} ORDER BY r.seq DESC LIMIT ?
"""
_PRUNABLE = f"""
    SELECT r.seq, r.workflow, r.status, r.id FROM counts c CROSS JOIN runs r ON r.seq IN (
        SELECT seq FROM runs root INDEXED BY runs_ended
        WHERE {_OF_KIND} AND ended_at < ? AND family IS NULL AND NOT EXISTS (
            SELECT 1 FROM runs INDEXED BY runs_by_family WHERE ns = $ns AND family = root.id AND status = 'running'
        ) LIMIT ?
    ) WHERE {_KINDS} AND c.status != 'running' LIMIT ?
"""
_CHILDREN = """
    SELECT seq, workflow, status FROM item CROSS JOIN runs INDEXED BY runs_by_family ON ns = $ns AND family = item.id
"""


def running(db: Database, ids: Sequence[str]) -> set[str]:
    sql = f"SELECT r.id FROM {NAMED_RUNS} WHERE r.status = 'running'"
    return {id for [id] in db.rows_each("id", [(id,) for id in ids], (str,), sql)}


def list_runs(
    db: Database, workflow: str | None, status: str | None, limit: int, before: int | None
) -> tuple[list[RunRow], int | None]:
    before = 2**63 - 1 if before is None else before
    found = db.rows((int, *ROW_TYPES), _PAGE, before, limit + 1, workflow, status, limit + 1)
    page = found[:limit]
    return [RunRow(*row[1:]) for row in page], page[-1][0] if len(found) > limit > 0 else None


def counts(db: Database) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for workflow, status, number in db.rows(
        (str, str, int), "SELECT workflow, status, runs FROM counts WHERE ns = $ns AND runs > 0"
    ):
        found.setdefault(workflow, {})[status] = number
    return found


def backlog(db: Database) -> int:
    ready: int = db.row("SELECT count(*) FROM runs INDEXED BY runs_ready WHERE ns = $ns AND wake_at = 0")[0]
    return ready


def prune(db: Database, ended_before: float, workflow: str | None, status: str | None, limit: int) -> int:
    roots = db.rows((int, str, str, str), _PRUNABLE, ended_before, limit, workflow, status, limit)
    if not roots:
        return 0
    doomed = roots + db.rows_each("id", [(root[3],) for root in roots], (int, str, str), _CHILDREN)
    runs.delete(db, [(run[0],) for run in doomed])
    tally: runs.Tally = Counter()
    tally.subtract((run[1], run[2]) for run in doomed)
    runs.count(db, tally)
    count_change(db)
    return len(doomed)
