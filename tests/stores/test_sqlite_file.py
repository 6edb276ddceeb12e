"""The SQLite file: its URL, its format, its log, and what happens when it cannot be used."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.batch import Ask, Claim, Entry, Need, Take
from fanin.stores.sqlite import connections, schema, thread
from fanin.stores.urls import store_for
from tests.support.batches import LANE, Sender, new_run, stored


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fanin.db"


@pytest.fixture
def store_url(path):
    return f"sqlite:///{path}"


def connect(path):
    return closing(sqlite3.connect(path, autocommit=True))


def layout(path):
    with connect(path) as db:
        tables = {
            name: sql and " ".join(sql.split()) for name, sql in db.execute("SELECT name, sql FROM sqlite_schema")
        }
        return tables, db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()


def log_size(path):
    return Path(f"{path}-wal").stat().st_size


async def test_a_relative_path_is_fixed_at_the_start_and_taken_literally(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = await opened(store_for("sqlite:///my 100%41 é#?.db", "fanin"))
    monkeypatch.chdir(tmp_path.parent)
    await Sender(await opened(store.twin(), create=False)).commit(creates=[new_run("r")])
    assert await store.running(["r"]) == {"r"}
    assert (tmp_path / "my 100%41 é#?.db").is_file()


@pytest.mark.parametrize("url", ["sqlite://fanin.db", "sqlite://", "sqlite:///", "sqlite:///:memory:", "memory://name"])
def test_a_url_that_names_no_file_is_refused(url):
    with pytest.raises(StoreError, match="sqlite:///"):
        store_for(url, "fanin")


async def test_closing_leaves_one_file_and_no_thread(store_url, path):
    threads = set(threading.enumerate())
    store = store_for(store_url, "fanin")
    await store.open()
    await store.join("worker", b"")
    await store.counts()
    await store.close()
    assert list(path.parent.iterdir()) == [path]
    assert set(threading.enumerate()) <= threads
    with pytest.raises(StoreError, match="is closed"):
        await store.counts()


async def test_commits_are_synced_and_never_checkpoint_by_themselves(store):
    settings = ("journal_mode", "synchronous", "wal_autocheckpoint")
    found = await store._transact("BEGIN IMMEDIATE", lambda db: [db.row(f"PRAGMA {name}")[0] for name in settings])
    assert found == ["wal", 2, 0]


async def test_a_missing_file_or_folder_is_not_made_by_accident(tmp_path, store_url):
    with pytest.raises(StoreError, match=r"fanin\.db does not exist"):
        await store_for(store_url, "fanin").open(create=False)
    with pytest.raises(StoreError, match=r"The folder .*nowhere does not exist"):
        await store_for(f"sqlite:///{tmp_path}/nowhere/fanin.db", "fanin").open()
    with pytest.raises(StoreError, match="Check that it is a file"):
        await store_for(f"sqlite:///{tmp_path}", "fanin").open()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "is not a SQLite database"),
        ("CREATE TABLE runs (id)", "another program's"),
        (f"PRAGMA application_id = {schema.APPLICATION_ID}; PRAGMA user_version = 99", "format 99.*Upgrade fanin"),
    ],
)
async def test_a_file_that_cannot_be_used_is_refused_untouched(store_url, path, script, message):
    if script is None:
        path.write_text("Some notes.\n" * 100)
    else:
        with connect(path) as db:
            db.executescript(script)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        await store_for(store_url, "fanin").open()
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


async def test_migrations_from_the_first_format_give_the_fresh_schema(opened, store, path, tmp_path):
    with connect(tmp_path / "old.db") as db:
        db.executescript(Path(__file__).with_name("sqlite_format_1.sql").read_text())
    await opened(store_for(f"sqlite:///{tmp_path}/old.db", "fanin"))
    assert layout(tmp_path / "old.db") == layout(path)


async def test_a_migration_is_applied_whole_and_once(opened, store, client, path, monkeypatch):
    await client.commit(creates=[new_run("r")])
    before = layout(path)
    earlier = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*earlier, "CREATE TABLE added (x); SELECT nonsense"])
    with pytest.raises(StoreError, match="nonsense"):
        await store.twin().open()
    assert layout(path) == before
    monkeypatch.setattr(schema, "MIGRATIONS", [*earlier, "CREATE TABLE added (x)"])
    newer, _ = await asyncio.gather(opened(store.twin()), opened(store.twin()))
    assert "added" in layout(path)[0]
    assert await newer.running(["r"]) == {"r"}


async def test_a_damaged_file_says_so(store, client, path):
    await client.commit(creates=[new_run("r")])
    await store.close()
    content = path.read_bytes()
    path.write_bytes(content[:4096] + b"\xab" * (len(content) - 4096))
    with pytest.raises(StoreError, match=r"is damaged\. Restore it"):
        await store.open()


async def test_a_read_only_file_says_so(store, client, path):
    await store.close()
    # Permissions do not bind root. SQLite treats a file as read-only if byte 18 names a write format past its own.
    content = path.read_bytes()
    path.write_bytes(content[:18] + b"\x03" + content[19:])
    with pytest.raises(StoreError, match=r"cannot be written\. Give this user write access"):
        await store.open()
        await client.commit(creates=[new_run("r")])


async def test_a_full_database_refuses_the_whole_batch_and_goes_on(store, client):
    await store._transact("BEGIN IMMEDIATE", lambda db: db.row("PRAGMA max_page_count = 200"))
    with pytest.raises(StoreError, match=r"cannot grow\. Free some space") as raised:
        await client.commit(puts=[Entry("s", "k", b"v")], creates=[new_run("r", chunk=bytes(1_000_000))])
    assert not isinstance(raised.value, StoreUnavailable)
    assert (await client.commit(creates=[new_run("r")])).existing == []
    assert await store.entries("s") == {}


@pytest.mark.parametrize("replaced", [False, True])
async def test_a_deleted_file_takes_no_more_writes(store, client, path, replaced):
    path.unlink()
    if replaced:
        path.touch()
    with pytest.raises(StoreError, match="deleted or moved while in use"):
        await client.commit(creates=[new_run("r")])


async def test_a_write_waits_for_a_lock_and_reads_do_not(store, client, path):
    with connect(path) as other:
        other.execute("BEGIN IMMEDIATE")
        write = asyncio.create_task(client.commit(creates=[new_run("r")]))
        await asyncio.sleep(0)
        assert await stored(store, "r") is None
        assert not write.done()
    assert (await write).applied


async def test_a_lock_that_lasts_makes_the_store_unavailable(store, client, path, monkeypatch):
    monkeypatch.setattr(thread, "BUSY_LIMIT", 0.05)
    with connect(path) as other, pytest.raises(StoreUnavailable, match="stays locked"):
        other.execute("BEGIN IMMEDIATE")
        await client.commit(creates=[new_run("r")])
    assert (await client.commit(creates=[new_run("r")])).existing == []


async def test_closing_does_not_wait_for_a_lock(store, client, path, monkeypatch):
    monkeypatch.setattr(thread, "BUSY_LIMIT", 9999)
    with connect(path) as other:
        other.execute("BEGIN IMMEDIATE")
        write = asyncio.create_task(client.commit(creates=[new_run("r")]))
        await asyncio.sleep(0)
        await store.close()
        with pytest.raises(StoreUnavailable):
            await write


async def test_a_batch_that_changes_nothing_writes_nothing(worker, path):
    need = Need("db", 1)
    await worker.commit(puts=[Entry("s", "k", b"v")], creates=[new_run("r", wake_at=9e9)], asks=[Ask("a", (need,))])
    with connect(path) as other:
        before = other.execute("PRAGMA data_version").fetchone()
        await worker.commit(
            puts=[Entry("s", "k", b"v")],
            creates=[new_run("r")],
            asks=[Ask("b", (need,))],
            take=Take([LANE], 5),
            claim=Claim([LANE], 5, ids=["r"]),
        )
        assert other.execute("PRAGMA data_version").fetchone() == before


async def test_listeners_hear_changes_but_not_heartbeats_or_other_namespaces(opened, store, store_url, worker):
    stranger = Sender(await opened(store_for(store_url, "other")))
    listening = await opened(store.twin())
    heard = []
    await listening.listen(heard.append)

    async def poll():
        database_thread, _ = listening._opened()
        await database_thread.call(database_thread.between_calls.__self__._poll)
        return len(heard)

    await store.beat("worker")
    await worker.commit(idle=3)
    await stranger.commit(creates=[new_run("r")])
    assert await poll() == 0
    await worker.own("r")
    assert await poll() == 1
    await store.evict("worker")
    assert await poll() == 2


async def fill(worker, path, megabytes):
    """Write this much, and return the size of the log after each commit."""
    sizes = []
    for _ in range(megabytes * 4):
        await worker.commit(creates=[new_run(f"at {time.time_ns()}", chunk=bytes(1 << 18))])
        sizes.append(log_size(path))
    return sizes


async def test_the_log_stays_short(worker, path, monkeypatch):
    monkeypatch.setattr(connections, "_LOG_CHECK_PAUSE", 0)
    assert max(await fill(worker, path, 8)) < 2 * connections.LOG_LIMIT


async def test_the_log_shrinks_after_a_long_read(worker, path, monkeypatch):
    monkeypatch.setattr(connections, "_LOG_CHECK_PAUSE", 0)
    with connect(path) as reader:
        reader.executescript("BEGIN; SELECT * FROM runs")
        assert max(await fill(worker, path, 4)) > 4 << 20
    assert (await fill(worker, path, 1))[0] <= connections.LOG_LIMIT


async def test_writers_pause_for_readers_that_leave_no_gap(worker, path, monkeypatch):
    monkeypatch.setattr(connections, "_LOG_CHECK_PAUSE", 0)
    monkeypatch.setattr(connections, "OVERGROWN_LOG", 3 << 20)
    with closing(sqlite3.connect(path, autocommit=True, check_same_thread=False)) as reader:

        def sleep(seconds):
            if seconds:
                reader.executescript("COMMIT; BEGIN; SELECT * FROM runs")

        reader.executescript("BEGIN; SELECT * FROM runs")
        monkeypatch.setattr(connections, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
        assert 3 << 20 < max(await fill(worker, path, 10)) < 4 << 20


async def test_one_large_commit_is_not_taken_for_a_reader_in_the_way(worker, monkeypatch):
    pauses = []
    monkeypatch.setattr(connections, "_LOG_CHECK_PAUSE", 0)
    monkeypatch.setattr(connections, "time", SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append))
    await worker.commit(creates=[new_run("large", chunk=bytes(connections.OVERGROWN_LOG + 1))])
    await worker.commit(creates=[new_run("small")])
    assert pauses == [0, 0]
