"""Creating runs, writing to them, leaving them, and their mail."""

import pytest

from fanin.stores.batch import NOW, Claim, Leave, Message, Reply, RunRow, StoredRun, Write
from tests.support.batches import LANE, ended, ids, leaving, mail_data, new_run, parked, ready, row, stored


async def test_a_new_run_reads_back_exactly(store, client):
    run = new_run("r", priority=-3, created_at=1799174082.1234567, family="root")
    assert await client.commit(creates=[run]) == Reply()
    summary = RunRow("r", "report", "v1", "running", -3, 1799174082.1234567, None, "root", None, NOW, "")
    assert await store.read([("r", 0), ("unknown", 0)]) == [StoredRun(summary, [b"first"]), None]


async def test_a_new_run_is_owned_ready_or_parked(store, worker):
    await worker.commit(creates=[new_run("owned", owned=True), new_run("ready"), new_run("parked", wake_at=9e9)])
    rows = [await row(store, id) for id in ("owned", "ready", "parked")]
    assert [(r.owner, r.wake_at) for r in rows] == [("worker", None), (None, NOW), (None, 9e9)]
    assert await store.backlog() == 1


async def test_a_taken_id_leaves_its_run_untouched(store, client, worker):
    await client.commit(creates=[new_run("live")])
    await worker.finish("over")
    before = await store.read([("live", 0), ("over", 0)])
    again = [new_run(id, workflow="other", chunk=b"again", owned=True) for id in ("live", "fresh", "over")]
    assert sorted((await worker.commit(creates=again)).existing) == ["live", "over"]
    assert await store.read([("live", 0), ("over", 0)]) == before
    assert (await stored(store, "fresh")).chunks == [b"again"]
    assert (await store.counts())["other"] == {"running": 1}


async def test_chunks_are_read_from_any_position(store, worker):
    await worker.own("r")
    await worker.commit(writes=[Write("r", 1, b"one")])
    await worker.commit(writes=[Write("r", 2, None)])
    await worker.commit(writes=[Write("r", 2, b"two")])
    runs = await store.read([("r", position) for position in (0, 2, 3, 9)])
    assert [run.chunks for run in runs] == [[b"first", b"one", b"two"], [b"two"], [], []]
    assert await store.read([]) == []


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
async def test_a_run_ends_with_the_summary_of_its_leave(store, worker, status):
    await worker.own("r", created_at=7.0)
    leave = Leave(status, "other", "v2", ended_at=1799174082.7654321, note="why")
    assert await worker.commit(writes=[leaving("r", leave)]) == Reply()
    summary = RunRow("r", "report", "v2", status, 0, 7.0, 1799174082.7654321, None, None, None, "why")
    assert await stored(store, "r") == StoredRun(summary, [b"first", b"last"])
    assert await worker.claim(lanes=[LANE, "other"], ids=["r"]) == []


@pytest.mark.parametrize("wake_at", [NOW, 9e9 + 0.123456, None])
async def test_a_running_run_leaves_ready_or_parked(store, worker, wake_at):
    await worker.own("r")
    await worker.commit(writes=[Write("r", 1, None, leave=parked(wake_at, lane="other", note="waits"))])
    run = await stored(store, "r")
    assert (run.row.status, run.row.owner, run.row.wake_at, run.row.note) == ("running", None, wake_at, "waits")
    assert run.chunks == [b"first"]
    assert await worker.claim() == []
    assert await worker.claim(lanes=["other"]) == (["r"] if wake_at == NOW else [])


@pytest.mark.parametrize("wake_at", [9e9, None])
async def test_a_run_with_unread_mail_does_not_park(store, client, worker, wake_at):
    await worker.own("r")
    await client.commit(messages=[Message("r", b"signal")])
    assert await worker.commit(writes=[leaving("r", parked(wake_at))]) == Reply()
    assert (await row(store, "r")).wake_at == NOW
    assert await worker.claim() == ["r"]


@pytest.mark.parametrize("wake_at", [9e9, None])
async def test_mail_makes_a_parked_run_ready(store, client, worker, peer, wake_at):
    await worker.finish("r", parked(wake_at))
    await client.commit(messages=[Message("r", b"signal")])
    assert (await row(store, "r")).wake_at == NOW
    assert (await worker.commit()).mail == []
    reply = await peer.commit(claim=Claim([LANE], 1))
    assert (ids(reply.claimed), mail_data(reply), reply.next_wake) == (["r"], [b"signal"], None)
    assert reply.claimed[0].mail == []


async def test_a_run_with_unread_mail_cannot_end(store, client, worker):
    await worker.own("r", "other")
    await client.commit(messages=[Message("r", b"read"), Message("r", b"cancel")])
    before = await stored(store, "r")
    read, cancel = before.mail
    leave = Leave("completed", "other", "v2", ended_at=1.0, note="over")
    reply = await worker.commit(writes=[leaving("r", leave, mail_read=read.id), leaving("other", ended())])
    assert reply == Reply(refused=["r"], mail=[cancel])
    assert await stored(store, "r") == StoredRun(before.row, [b"first", b"last"], [cancel])
    assert await worker.commit(writes=[Write("r", 2, None, cancel.id, ended("cancelled"))]) == Reply()
    assert await store.counts() == {"report": {"completed": 1, "cancelled": 1}}


async def test_mail_goes_to_the_owner_until_it_is_read(client, worker, peer):
    await worker.own("r", "s")
    await peer.own("theirs")
    sent = [("r", b"1"), ("s", b"2"), ("theirs", b"3"), ("r", b"4"), ("r", b"4")]
    assert await client.commit(messages=[Message(*message) for message in sent]) == Reply()
    for _ in range(2):
        mail = (await worker.commit()).mail
        assert [(m.run, m.data) for m in sorted(mail, key=lambda m: m.run)] == [sent[0], *sent[3:], sent[1]]
    assert mail_data(await peer.commit()) == [b"3"]
    middle = [m.id for m in mail if m.run == "r"][1]
    reply = await worker.commit(writes=[Write("r", 1, None, mail_read=middle)])
    assert sorted(mail_data(reply)) == [b"2", b"4"]


async def test_mail_ids_rise_even_after_deletions(worker):
    await worker.own("r")
    last = 0
    for _ in range(12):
        [mail] = (await worker.commit(messages=[Message("r", b"x")])).mail
        assert mail.id > last
        last = mail.id
        assert (await worker.commit(writes=[Write("r", 1, None, mail_read=last)])).mail == []


async def test_mail_for_an_ended_or_unknown_run_is_not_kept(store, client, worker):
    await worker.finish("over")
    await worker.own("ending")
    reply = await worker.commit(
        writes=[leaving("ending", ended())],
        creates=[new_run("new")],
        messages=[Message(id, b"x") for id in ("over", "new", "unknown", "ending", "over")],
    )
    assert reply.undelivered == [0, 2, 3, 4]
    await client.commit(creates=[new_run("unknown")])
    runs = await store.read([(id, 0) for id in ("over", "new", "unknown", "ending")])
    assert [mail_data(run) for run in runs] == [[], [b"x"], [], []]


async def test_a_run_is_created_after_a_write_only_if_that_held(store, client, worker):
    await worker.own("held", "cancelled")
    await client.commit(messages=[Message("cancelled", b"cancel")])
    reply = await worker.commit(
        writes=[leaving("held", ended()), leaving("cancelled", ended())],
        creates=[new_run("next", after="held"), new_run("never", after="cancelled")],
    )
    assert (reply.refused, reply.existing) == (["cancelled"], [])
    assert await store.running(["next", "never"]) == {"next"}


async def test_a_foreign_write_revives_an_ended_run(store, client, worker):
    await worker.finish("r", ended("failed"))
    assert await client.commit(writes=[Write("r", 2, b"resume", leave=ready(), foreign=True)]) == Reply()
    run = await stored(store, "r")
    assert (run.row.status, run.row.ended_at, run.row.wake_at) == ("running", None, NOW)
    assert run.chunks == [b"first", b"last", b"resume"]
    assert await store.counts() == {"report": {"running": 1}}
    assert await store.prune(ended_before=9e9, workflow=None, status=None, limit=10) == 0
    assert await worker.claim() == ["r"]


@pytest.mark.parametrize("wake_at", [NOW, 9e9])
async def test_a_foreign_write_ends_a_run_that_has_no_owner(store, client, worker, wake_at):
    await client.commit(creates=[new_run("r", wake_at=wake_at)])
    assert await client.commit(writes=[leaving("r", ended("cancelled"), foreign=True)]) == Reply()
    assert await store.backlog() == 0
    assert await worker.commit(claim=Claim([LANE], 1)) == Reply()
    assert await worker.claim(now=1e10) == []


async def test_a_foreign_write_reads_mail_and_changes_lane(store, client, worker):
    await client.commit(creates=[new_run("r")], messages=[Message("r", b"signal")])
    [mail] = (await stored(store, "r")).mail
    assert await worker.commit(writes=[leaving("r", ready(lane="other"), mail_read=mail.id, foreign=True)]) == Reply()
    assert (await stored(store, "r")).mail == []
    assert await worker.claim() == []
    assert await worker.claim(lanes=["other"]) == ["r"]


@pytest.mark.parametrize("leave", [ended(), ready(lane="other")], ids=["ending", "running"])
@pytest.mark.parametrize(("id", "position"), [("unknown", 0), ("owned", 1), ("idle", 0), ("idle", 2), ("mailed", 1)])
async def test_a_foreign_write_is_refused_whole(store, client, worker, id, position, leave):
    await worker.commit(
        creates=[new_run("owned", owned=True), new_run("idle"), new_run("mailed")],
        messages=[Message("mailed", b"read"), Message("mailed", b"unread")],
    )
    before = await stored(store, id)
    mail_read = before.mail[0].id if id == "mailed" else 0
    write = Write(id, position, b"foreign", mail_read, leave, foreign=True)
    assert await client.commit(writes=[write], creates=[new_run("next", after=id)]) == Reply(refused=[id])
    assert await store.read([(id, 0), ("next", 0)]) == [before, None]
