"""Claiming runs, and offering and taking steps."""

import asyncio

from fanin.stores.batch import Claim, Message, Reply, Take
from tests.support.batches import LANE, Sender, ids, leaving, mail_data, new_run, offer, parked, ready, row, stored


def keys(reply):
    return [taken.key for taken in reply.taken]


async def test_a_claim_owns_the_run_and_clears_its_note(store, worker, peer):
    await worker.finish("r", parked(50.0, note="sleeps"))
    [run] = (await peer.commit(claim=Claim([LANE], 1))).claimed
    assert (run.row.owner, run.row.wake_at, run.row.note, run.chunks) == ("peer", None, "", [b"first", b"last"])
    assert run == await stored(store, "r")
    assert await worker.claim(ids=["r"]) == []
    assert await store.backlog() == 0


async def test_claims_go_by_priority_then_age_across_lanes(client, worker):
    runs = [("z", "a", 0), ("y", "b", 0), ("x", "a", -1), ("w", "b", 10), ("v", "c", 99), ("u", "a", 9), ("t", "a", 0)]
    await client.commit(creates=[new_run(id, lane=lane, priority=priority) for id, lane, priority in runs])
    assert await worker.claim(0, "ab") == []
    assert await worker.claim(5, []) == []
    assert await worker.claim(3, "ab") == ["w", "u", "z"]
    assert await worker.claim(9, "ab") == ["y", "t", "x"]


async def test_a_run_keeps_its_age_when_it_comes_back(client, worker):
    await worker.own("old")
    await client.commit(creates=[new_run("young")])
    await worker.commit(writes=[leaving("old", ready())])
    assert await worker.claim() == ["old", "young"]


async def test_above_admits_only_higher_priorities(client, worker):
    await client.commit(creates=[new_run(str(priority), priority=priority) for priority in (-2, -1, 0, 1, 2)])
    assert await worker.claim(above=2) == []
    assert await worker.claim(above=0) == ["2", "1"]
    assert await worker.claim(above=-2) == ["0", "-1"]


async def test_named_runs_come_as_well_if_they_are_ready(client, worker):
    elsewhere = [new_run(id, lane="other", wake_at=at) for id, at in [("named", 0.0), ("due", 5.0), ("later", 9e9)]]
    await client.commit(creates=[new_run("a"), new_run("b"), *elsewhere])
    assert sorted(await worker.claim(1, ids=["named", "due", "later", "unknown"])) == ["a", "due", "named"]
    assert await worker.claim(5, ids=["b", "a"]) == ["b"]


async def test_named_runs_need_no_count_or_priority(client, worker):
    await client.commit(creates=[new_run("r")])
    assert await worker.claim(0, [], above=5, ids=["r"]) == ["r"]


async def test_a_parked_run_is_ready_from_its_wake_time(client, worker):
    wake_at = 1799174082.1234567
    await client.commit(creates=[new_run("ready"), new_run("soon", wake_at=wake_at, priority=1)])
    await client.commit(creates=[new_run("late", wake_at=9e9, lane="other")])
    assert await worker.commit(wake_at - 0.001) == Reply()
    assert await worker.commit(wake_at - 0.001, claim=Claim([LANE], 5, above=0)) == Reply(next_wake=wake_at)
    reply = await worker.commit(wake_at, claim=Claim([LANE], 5))
    assert (ids(reply.claimed), reply.next_wake) == (["soon", "ready"], 9e9)


async def test_a_due_run_that_is_not_claimed_is_no_reason_to_wake(client, worker):
    await client.commit(creates=[new_run("due", wake_at=5.0, lane="other")])
    assert await worker.commit(claim=Claim([LANE], 5)) == Reply()
    assert await worker.claim(lanes=["other"]) == ["due"]


async def test_a_claim_sees_the_rest_of_its_batch(worker):
    await worker.own("left")
    reply = await worker.commit(
        writes=[leaving("left", parked())],
        creates=[new_run("new")],
        messages=[Message("left", b"signal")],
        claim=Claim([LANE], 5),
    )
    assert [(run.row.id, run.chunks) for run in reply.claimed] == [("left", [b"first", b"last"]), ("new", [b"first"])]
    assert mail_data(reply) == [b"signal"]


async def test_offers_go_by_priority_then_age_across_lanes(worker, peer):
    await worker.own("r")
    z, y, x = offer("z", lane="a"), offer("y", lane="b"), offer("x", lane="a", priority=-1)
    w, v, u = offer("w", lane="b", priority=7), offer("v", lane="c", priority=9), offer("u", lane="a")
    await worker.commit(offers=[z, y, x])
    await worker.commit(offers=[w, v, u])
    assert (await peer.commit(take=Take(["a", "b"], 0))).taken == []
    assert (await peer.commit(take=Take(["a", "b"], 2))).taken == [w, z]
    assert (await worker.commit(take=Take(["a", "b"], 9))).taken == [y, u, x]


async def test_each_offer_taken_is_one_run_fewer(worker):
    await worker.commit(creates=[new_run(id) for id in "rstu"])
    reply = await worker.commit(offers=[offer("1"), offer("2")], take=Take([LANE], 5), claim=Claim([LANE], 3))
    assert (keys(reply), ids(reply.claimed)) == (["1", "2"], ["r"])
    reply = await worker.commit(
        offers=[offer("3"), offer("4")], take=Take([LANE], 5), claim=Claim([LANE], 1, ids=["u"])
    )
    assert (keys(reply), ids(reply.claimed)) == (["3", "4"], ["u"])


async def test_an_offer_withdrawn_before_it_is_taken_returns_as_mail(worker, peer):
    await worker.own("r")
    await worker.commit(offers=[offer("k")])
    assert mail_data(await worker.commit(withdrawn=["k", "unknown"])) == [b"data of k"]
    assert mail_data(await worker.commit(withdrawn=["k"])) == [b"data of k"]
    assert await peer.commit(take=Take([LANE], 5)) == Reply()


async def test_a_returned_offer_wakes_its_run_unless_that_has_ended(store, worker):
    await worker.finish("r", parked())
    await worker.finish("over")
    assert await worker.commit(offers=[offer("k"), offer("j", "over")], withdrawn=["k", "j"]) == Reply()
    assert (await stored(store, "over")).mail == []
    assert await worker.claim() == ["r"]


async def test_a_taken_offer_is_revoked_until_it_is_settled(store, worker, peer):
    await worker.own("r")
    await worker.commit(offers=[offer("k"), offer("kept")])
    await peer.commit(take=Take([LANE], 5))
    assert await worker.commit(withdrawn=["k"], take=Take([LANE], 5)) == Reply()
    for _ in range(2):
        assert await peer.commit() == Reply(revoked=["k"])
    assert await peer.commit(settled=["k", "kept", "unknown"], take=Take([LANE], 5)) == Reply()
    await store.evict("peer")
    assert await worker.commit(withdrawn=["k", "kept"]) == Reply()


async def test_the_offers_of_an_evicted_taker_return_as_mail(store, worker, peer):
    await worker.finish("r", parked())
    await worker.commit(offers=[offer("revoked"), offer("taken"), offer("waiting")])
    await peer.commit(take=Take([LANE], 2))
    await worker.commit(withdrawn=["revoked"])
    await store.evict("peer")
    reply = await worker.commit(take=Take([LANE], 5), claim=Claim([LANE], 5))
    assert (keys(reply), ids(reply.claimed)) == (["waiting"], ["r"])
    assert sorted(mail_data(reply)) == [b"data of revoked", b"data of taken"]


async def test_an_offer_outlives_the_worker_that_made_it(store, worker, peer):
    await worker.commit(creates=[new_run("r", owned=True)], offers=[offer("k")])
    await store.evict("worker")
    assert keys(await peer.commit(take=Take([LANE], 5))) == ["k"]


async def test_workers_that_compete_get_each_run_and_offer_once(store, opened, worker):
    names = [f"{number:03}" for number in range(200)]
    await worker.commit(creates=[new_run(name) for name in names], offers=[offer(name, name) for name in names])

    async def compete(id):
        rival = await Sender.join(await opened(store.twin()), id)
        runs, offers = [], []
        while (reply := await rival.commit(take=Take([LANE], 3), claim=Claim([LANE], 7))) != Reply():
            runs += ids(reply.claimed)
            offers += keys(reply)
        assert all([(await row(store, run)).owner == id for run in runs])
        return runs, offers

    shares = await asyncio.gather(*(compete(f"rival {number}") for number in range(4)))
    assert sorted(run for runs, _ in shares for run in runs) == names
    assert sorted(key for _, offers in shares for key in offers) == names
