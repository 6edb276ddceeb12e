"""What is sent to a store in one commit, and what comes back.

A store applies a batch atomically, in the order of its fields. It knows nothing about graphs: chunks, message
data, offer data and catalog values are opaque bytes. Ids, names, keys and lanes are any text without NUL, and
times are seconds since the epoch.

A running run is always in one of three places:

    owned    a worker holds it, and only that worker writes to it
    ready    it waits in a lane for a worker that asks for that lane
    parked   it waits for its wake time or for mail, either of which makes it ready
"""

from typing import Final

from msgspec import Struct

RUNNING: Final = "running"
STATUSES: Final = (RUNNING, "completed", "failed", "cancelled")
NOW: Final = 0.0
"""The wake time of a run that is ready."""
MAX_NOTICE_BYTES: Final = 7000
"""PostgreSQL carries no more than 8,000 bytes in a notification."""


class Entry(Struct, gc=False):
    """One value in the catalog. Putting `None` deletes it; as a guard, `None` means that it must be absent."""

    space: str
    key: str
    value: bytes | None


class Leave(Struct, gc=False):
    """The run gives up its owner, and its summary takes these values.

    With status `running` the run parks, or is ready if `wake_at` is `NOW` or it has unread mail. A `wake_at` of
    `None` waits for mail alone. With any other status the run ends.
    """

    status: str
    lane: str
    fingerprint: str
    wake_at: float | None = None
    ended_at: float | None = None
    note: str = ""


class Write(Struct, gc=False):
    """A change to one run. A batch has at most one for each run, and none for a run that it creates.

    The run's mail with ids up to `mail_read` is deleted, and `chunk` is appended as number `position`, from 0.
    If `leave` would end the run while it still has mail, the run is listed in `Reply.refused` and stays owned:
    only the `leave` is dropped. That is what makes a cancel stick.

    A `foreign` write comes from someone who does not own the run, always has a `leave`, and may revive an ended
    run. It is refused whole unless the run exists, has no owner, has exactly `position` chunks, and has no mail
    past `mail_read`.
    """

    run: str
    position: int
    chunk: bytes | None
    mail_read: int = 0
    leave: Leave | None = None
    foreign: bool = False


class NewRun(Struct, gc=False):
    """A run to create, with chunk 0 of its journal. If the id is taken it is listed in `Reply.existing` instead.

    Ids within one batch are distinct. An `owned` run belongs to the batch's worker; any other is ready or parked
    by `wake_at`. `family` is the topmost ancestor of a child run, with which it is pruned. With `after`, the run
    is created only if that run's write in this batch was not refused.
    """

    id: str
    workflow: str
    fingerprint: str
    lane: str
    priority: int
    created_at: float
    chunk: bytes
    owned: bool = False
    wake_at: float = NOW
    family: str | None = None
    after: str | None = None


class Message(Struct, gc=False):
    """Mail for a run, which makes a parked run ready. If the run has ended or is unknown, nothing is kept."""

    run: str
    data: bytes


class Mail(Struct, gc=False):
    """An unread message. Ids are positive, and within a run later mail has a higher id, even after deletions."""

    run: str
    id: int
    data: bytes


class Offer(Struct, gc=False):
    """A step for any worker that takes from `lane`: highest priority first, then oldest.

    An offer that ends without being settled (it is withdrawn before anyone takes it, or its taker is evicted)
    is deleted, and its `data` is sent to its run as a message. So its run always hears of its end.
    """

    key: str
    run: str
    lane: str
    priority: int
    data: bytes


class Need(Struct, frozen=True, gc=False):
    """One permit of the `capacity` that `key` has. Once freed, it still counts for `linger` seconds."""

    key: str
    capacity: int
    linger: float = 0.0


class Ask(Struct):
    """A request for all of these permits or none, for a holder whose name is never used again."""

    holder: str
    needs: tuple[Need, ...]


class Claim(Struct):
    """A request to own ready runs. Parked runs whose wake time is at or before `Batch.now` count as ready.

    Up to `count` runs come from `lanes`, less one for each offer taken by this batch: highest priority first,
    then oldest, across all the lanes. With `above`, only runs of a higher priority come. Each run in `ids` that is
    ready comes as well, whatever its lane.
    """

    lanes: list[str]
    count: int
    above: int | None = None
    ids: list[str] = []


class Take(Struct):
    """A request for up to `count` offers from these lanes."""

    lanes: list[str]
    count: int


class Batch(Struct):
    """One commit.

    A worker's id is its epoch: it is never used again, and the worker loses its runs only by leaving them or by
    being evicted. So one check fences a whole batch: if `worker` is not in the store, nothing is applied. A worker
    has one batch in flight and numbers them upward. If `number` is that of its last applied batch, nothing is
    applied and the reply repeats that batch's decisions. A lower number, from a copy that was held up on its way,
    is not applied. A batch that changed nothing need not be remembered, unless such a copy of it may yet arrive.
    A server that has lost a batch which it had confirmed, as in a failover, evicts the worker at its next one.

    A client's batch has no `worker`, and only puts, foreign writes, runs that are not owned, messages and notices.
    """

    now: float
    worker: str | None = None
    number: int = 0
    idle: int = 0
    """The worker's free slots, kept for `WorkerRow.idle`."""
    guard: Entry | None = None
    """Nothing is applied unless the catalog holds exactly this."""
    puts: list[Entry] = []
    writes: list[Write] = []
    creates: list[NewRun] = []
    messages: list[Message] = []
    offers: list[Offer] = []
    withdrawn: list[str] = []
    """Keys of offers that are no longer wanted. One that has a taker stays, and appears in the taker's `revoked`."""
    settled: list[str] = []
    """Keys of offers that this worker took and has finished with. They are deleted."""
    freed: list[tuple[str, str]] = []
    """Permits to give back, as (holder, key)."""
    asks: list[Ask] = []
    take: Take | None = None
    claim: Claim | None = None
    notices: list[str] = []
    """Text for every listener, sent once the batch is applied. None is longer than `MAX_NOTICE_BYTES`."""


class RunRow(Struct, gc=False):
    """A run's summary. `wake_at` is `NOW` for a ready run, and `None` for one that is owned or has ended."""

    id: str
    workflow: str
    fingerprint: str
    status: str
    priority: int
    created_at: float
    ended_at: float | None
    family: str | None
    owner: str | None
    wake_at: float | None
    note: str
    """What the last `Leave` said. Claiming the run clears it."""


class StoredRun(Struct):
    """A run's summary and the chunks of its journal, as of one moment."""

    row: RunRow
    chunks: list[bytes]
    mail: list[Mail] = []
    """Filled by `Store.read` alone: a claimed run's mail is in `Reply.mail`."""


class Reply(Struct):
    """What a store decided about a batch. `mail`, `revoked` and `next_wake` are always as of now."""

    applied: bool = True
    """False if the worker was evicted or the guard did not hold."""
    refused: list[str] = []
    existing: list[str] = []
    undelivered: list[int] = []
    """Positions in `Batch.messages` of those whose run has ended or is unknown."""
    granted: list[str] = []
    """The holders whose asks were met. Asks are tried in order."""
    permit_in: float | None = None
    """If an ask was refused: seconds until the first lingering permit of a key that was full expires."""
    full: list[str] = []
    """The keys that had no room for an ask, sorted."""
    taken: list[Offer] = []
    claimed: list[StoredRun] = []
    next_wake: float | None = None
    """If the batch had a claim: the earliest wake time of any parked run that is not yet due."""
    mail: list[Mail] = []
    """All unread mail of the runs that the worker now owns, in order within each run."""
    revoked: list[str] = []
    """Keys of all the withdrawn offers that the worker has taken and not settled."""
