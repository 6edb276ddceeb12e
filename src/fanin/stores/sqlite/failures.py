"""From what SQLite raises to an error that names the cause and the remedy."""

import sqlite3

from fanin.errors import StoreError, StoreUnavailable

_READ_ONLY = "cannot be written. Give this user write access to the file and to its folder"
_NO_ROOM = "cannot grow. Free some space on its disk, or lift the limit on its size"
_REFUSALS = {
    sqlite3.SQLITE_FULL: _NO_ROOM,
    sqlite3.SQLITE_IOERR_WRITE: _NO_ROOM,
    sqlite3.SQLITE_IOERR_SHMSIZE: _NO_ROOM,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_PERM: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check that it is a file, and that this user may write to its folder",
    sqlite3.SQLITE_NOTADB: "is not a SQLite database. Check the path, or restore the file from a backup",
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup, or salvage it with the sqlite3 shell's .recover",
}


def is_busy(error: Exception) -> bool:
    """Whether another connection was in the way, in which case nothing was applied."""
    return _code(error) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def explain(error: Exception, name: str) -> Exception:
    """The error to raise for a failure of the database called `name`."""
    # The last two are sqlite3's refusals of an integer past 64 bits and of a lone surrogate.
    if not isinstance(error, sqlite3.Error | OSError | OverflowError | UnicodeEncodeError):
        return error
    code = _code(error)
    explained: StoreError
    if is_busy(error):
        explained = StoreUnavailable(
            f"{name} stays locked. Look for a suspended process, or another program with a transaction open on it."
        )
    elif refusal := _REFUSALS.get(code) or _REFUSALS.get(code & 0xFF):
        explained = StoreError(f"{name} {refusal}. (SQLite: {error})")
    elif code & 0xFF == sqlite3.SQLITE_IOERR:
        explained = StoreUnavailable(f"{name} met an I/O error. Check its disk, which must be local. (SQLite: {error})")
    else:
        explained = StoreError(f"{name} refused a request: {error}")
    explained.__cause__ = error
    return explained


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0)
