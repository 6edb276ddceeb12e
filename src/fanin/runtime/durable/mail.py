"""What can arrive in a run's inbox. The tags and the order of fields are part of the stored format."""

from typing import Any

from msgspec import Struct, msgpack

from fanin.runtime.execution.verdict import Verdict
from fanin.stores.batch import Message


class Cancel(Struct, array_like=True, tag=0):
    pass


class Signal(Struct, array_like=True, tag=1):
    name: str
    value: bytes
    sent_at: float


class Ticket(Struct, array_like=True, tag=2):
    """The data of an offer. It reaches the inbox only if the offer was withdrawn or its taker was lost."""

    token: str
    node: int
    position: int
    """How many chunks the journal has with this offer."""
    created_at: float
    since: int
    """From this position on, a copy of the run in which the node is ready is all that the taker needs."""


class Started(Struct, array_like=True, tag=3):
    token: str
    at: float
    hungry: bool
    """Whether the taker has nothing else to do."""


class Note(Struct, array_like=True, tag=4):
    token: str
    kind: int
    data: Any


class Ended(Struct, array_like=True, tag=5):
    token: str
    verdict: Verdict


type Letter = Cancel | Signal | Ticket | Started | Note | Ended

read_letter = msgpack.Decoder(Cancel | Signal | Ticket | Started | Note | Ended).decode


def message(run: str, letter: Letter) -> Message:
    return Message(run, msgpack.encode(letter))
