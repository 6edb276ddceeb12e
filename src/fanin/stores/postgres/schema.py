"""Recognising, creating and migrating a namespace's schema."""

from importlib.resources import files

from asyncpg import Connection

from fanin.errors import StoreError

OLDEST_SERVER = 15
MIGRATIONS = [files(__package__) / "sql" / "format_1.sql"]
"""Script n turns format n into format n + 1. A change to a function needs a new format too, if only an empty one."""
_FUNCTIONS = [files(__package__) / "sql" / f"{name}.sql" for name in ("reads", "runs", "sharing", "commit")]

_RELATIONS = """
    SELECT ARRAY(SELECT relname::text FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relkind NOT IN ('i', 'I'))
    FROM pg_catalog.pg_namespace n WHERE nspname = $1
"""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


async def prepare(connection: Connection, namespace: str, where: str, *, create: bool) -> None:
    """Leave the schema in the current format, or refuse it untouched. One that is current is only read."""
    await _check_server(connection, where)
    found = await _format(connection, namespace, where)
    if found == len(MIGRATIONS):
        return
    if not found and not create:
        raise StoreError(
            f'There is no fanin store in the namespace "{namespace}" of {where}. Start a worker to make it.'
        )
    # A failure ends the connection, and so the transaction: `connection.transaction()` would wait on a silent server
    # to roll back. The timeout lets the others go on if this process is stopped while it holds the lock.
    await connection.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '8s'; SET LOCAL lock_timeout = 0")
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"fanin.{namespace}")
    found = await _format(connection, namespace, where)
    if found != len(MIGRATIONS):
        await connection.execute(_upgrade(namespace, found))
    await connection.execute("COMMIT")


def _upgrade(namespace: str, found: int | None) -> str:
    scripts = [
        f"CREATE SCHEMA {quote(namespace)};" if found is None else "",
        *(path.read_text("utf-8") for path in (*MIGRATIONS[found or 0 :], *_FUNCTIONS)),
        f"UPDATE fanin_format SET version = {len(MIGRATIONS)};",
    ]
    return "\n".join(scripts)


async def _check_server(connection: Connection, where: str) -> None:
    major = connection.get_server_version().major
    if major < OLDEST_SERVER:
        raise StoreError(f"{where} runs PostgreSQL {major}. Upgrade it to {OLDEST_SERVER} or later.")
    encoding = await connection.fetchval("SHOW server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise StoreError(f"{where} has the encoding {encoding}. Use a database created with ENCODING 'UTF8'.")


async def _format(connection: Connection, namespace: str, where: str) -> int | None:
    """The schema's format: 0 if it is empty, and `None` if it does not exist."""
    relations = await connection.fetchval(_RELATIONS, namespace)
    if not relations:
        return None if relations is None else 0
    if "fanin_format" not in relations:
        raise StoreError(
            f'The schema "{namespace}" of {where} holds tables that are not fanin\'s, such as {min(relations)!r}. '
            "Choose another namespace."
        )
    version: int = await connection.fetchval(f"SELECT version FROM {quote(namespace)}.fanin_format")
    if version > len(MIGRATIONS):
        raise StoreError(
            f'The namespace "{namespace}" of {where} has format {version}, which is newer than this fanin\'s '
            f"{len(MIGRATIONS)}. Upgrade fanin."
        )
    return version
