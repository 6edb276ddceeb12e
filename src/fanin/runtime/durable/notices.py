"""Hints from one engine to the others that there is something to look at. A missed one costs only time."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fanin.stores.batch import MAX_NOTICE_BYTES


class Notice(Struct, omit_defaults=True):
    work: bool = False
    """There are runs, offers, mail or wake times that are new."""
    permits: list[str] = []
    ended: list[str] = []
    catalog: bool = False
    peers: bool = False


_NOTHING = Notice()
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Notice).decode


def notice_texts(sender: str, notice: Notice) -> list[str]:
    if notice == _NOTHING:
        return []
    text = _encode(notice)
    if len(sender) + len(text) <= MAX_NOTICE_BYTES:
        return [sender + text.decode()]
    ended, permits = len(notice.ended) // 2, (len(notice.permits) + 1) // 2
    first = replace(notice, ended=notice.ended[:ended], permits=notice.permits[:permits])
    rest = Notice(ended=notice.ended[ended:], permits=notice.permits[permits:])
    if first == notice or rest == notice:
        return []  # One key is too long by itself, and the slow poll will make up for it.
    return notice_texts(sender, first) + notice_texts(sender, rest)


def read_notice(text: str) -> Notice | None:
    try:
        return _decode(text[text.find("{") :])
    except msgspec.DecodeError:
        return None
