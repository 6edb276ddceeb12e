"""A connection that does its work in as few calls to SQLite as it can.

Every statement, and every row fetched, gives up the GIL and may wait 5 ms to get it back from a busy event loop.
So many rows go in as one `VALUES` list, and many rows come out as one JSON array.

In SQL, `$ns` stands for the namespace. With `items`, a statement can read them as the table `item`, whose columns
are named by `each`.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

type Items = Sequence[Sequence[Any]]
type Types = tuple[type, ...]

_MOST_ITEMS = 256
_CACHED_STATEMENTS = 512


def file_uri(path: Path, mode: str) -> str:
    """`Path.as_uri` would import an HTTP client, which takes a tenth of a short command's time."""
    return f"file:{quote(bytes(path), safe='')}?mode={mode}"


class Database:
    """One connection, for one namespace and one thread at a time."""

    def __init__(self, uri: str, namespace: str, *, busy_timeout: float = 0.0) -> None:
        self.connection = sqlite3.connect(
            uri,
            uri=True,
            timeout=busy_timeout,
            autocommit=True,
            check_same_thread=False,
            cached_statements=_CACHED_STATEMENTS,
        )
        self._execute = self.connection.cursor().execute
        self._namespace = "'" + namespace.replace("'", "''") + "'"

    def close(self) -> None:
        self.connection.close()

    def transact[T](self, begin: str, work: Callable[..., T], *args: Any) -> T:
        """Call `work(self, *args)` in a transaction that starts with the statement `begin`."""
        self._execute(begin)
        try:
            outcome = work(self, *args)
            self._execute("COMMIT")
        except BaseException:
            if self.connection.in_transaction:
                self._execute("ROLLBACK")
            raise
        return outcome

    def row(self, sql: str, *args: Any) -> Any:
        """The only row of a query, or `None`."""
        return self._execute(_statement(sql, self._namespace), args).fetchone()

    def change(self, sql: str, *args: Any) -> int:
        """Run a statement, and return how many rows it changed."""
        before = self.connection.total_changes
        self._execute(_statement(sql, self._namespace), args)
        return self.connection.total_changes - before

    def change_each(self, each: str, items: Items, sql: str, *args: Any) -> int:
        before = self.connection.total_changes
        for size, values in _portions(items):
            self._execute(_statement(sql, self._namespace, each, size), [*values, *args])
        return self.connection.total_changes - before

    def rows(self, types: Types, sql: str, *args: Any) -> list[Any]:
        """All rows of a query whose columns have these types, of which at most one is `bytes`."""
        return self._gather(types, sql, "", 0, args)

    def rows_each(self, each: str, items: Items, types: Types, sql: str, *args: Any) -> list[Any]:
        """Like `rows`. A long list of items takes several statements, so `ORDER BY` and `LIMIT` may not span it."""
        found = []
        for size, values in _portions(items):
            found += self._gather(types, sql, each, size, [*values, *args])
        return found

    def any_of(self, each: str, items: Items, source: str) -> bool:
        """Whether `source`, which is what follows `FROM` in a query, has any row."""
        sql = f"SELECT 1 FROM {source} LIMIT 1"
        return any(
            self._execute(_statement(sql, self._namespace, each, size), values).fetchone()
            for size, values in _portions(items)
        )

    def _gather(self, types: Types, sql: str, each: str, size: int, args: Sequence[Any]) -> list[Any]:
        try:
            text, blob = self._execute(_statement(sql, self._namespace, each, size, types), args).fetchone()
        except sqlite3.DataError:
            # Together the rows pass SQLite's limit of 1 GB for one value.
            return self._execute(_statement(sql, self._namespace, each, size), args).fetchall()
        rows: list[list[Any]] = msgspec.json.decode(text)
        for column, kind in enumerate(types):
            if kind is float:
                for row in rows:
                    row[column] = None if row[column] == "NULL" else float(row[column])
            elif kind is bytes:
                end = 0
                for row in rows:
                    start, end = end, end + row[column]
                    row[column] = blob[start:end] if end > start else b""
        return rows


def _portions(items: Items) -> Iterator[tuple[int, list[Any]]]:
    """Flattened items, padded with nulls to a few sizes so that their statements stay prepared."""
    for start in range(0, len(items), _MOST_ITEMS):
        portion = items[start : start + _MOST_ITEMS]
        values = list(chain.from_iterable(portion))
        step = 1 << max((len(portion) - 1).bit_length() - 3, 0)
        if padding := -len(portion) % step:
            values += [None] * (padding * len(portion[0]))
        yield len(portion) + padding, values


@lru_cache(4 * _CACHED_STATEMENTS)
def _statement(sql: str, namespace: str, each: str = "", size: int = 0, types: Types = ()) -> str:
    sql = sql.replace("$ns", namespace)
    tables = []
    if each:
        values = ",".join([f"({','.join('?' * len(each.split(',')))})"] * size)
        tables.append(f"item({each}) AS (SELECT * FROM (VALUES {values}) WHERE column1 NOT NULL)")
    if types:
        names = [f"c{column}" for column in range(len(types))]
        tables.append(f"found({','.join(names)}) AS ({sql})")
        # SQLite's JSON rounds a float to 15 digits, and has no place for a blob.
        forms: dict[type, str] = {float: "quote({})", bytes: "length({})"}
        fields = ",".join(forms.get(kind, "{}").format(name) for name, kind in zip(names, types, strict=True))
        blob = f"CAST(group_concat({names[types.index(bytes)]}, '') AS BLOB)" if bytes in types else "NULL"
        sql = f"SELECT json_group_array(json_array({fields})), {blob} FROM found"
    return f"WITH {', '.join(tables)} {sql}" if tables else sql
