"""A loopback TCP proxy that makes the network slow or broken on request."""

import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import cycle
from queue import SimpleQueue
from urllib.parse import urlsplit

# select() takes microseconds where epoll rounds up to milliseconds, but the kernel wakes a sleeper about this late.
_TIMER_SLACK = 60e-6


class _End:
    """One socket of a proxied connection, and the data on its way out through it. Empty data means end of stream."""

    def __init__(self, sock, *, to_client):
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = sock
        self.to_client = to_client
        self.outgoing = deque()
        self.peer = self
        self.reading = True
        self.doomed = False

    def fileno(self):
        return self.socket.fileno()


class Proxy:
    """Forwards `.port` to `port` on 127.0.0.1, from its own thread, from now until `close()`.

    `request_delay` and `reply_delay` are seconds added in each direction, and may be set at any time.
    `dropped` is set once `drop_reply` has taken effect.
    """

    def __init__(self, port, *, delay=0.0):
        self.request_delay = self.reply_delay = delay
        self.dropped = threading.Event()
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._ends = set()
        self._refuse_until = 0.0
        self.replies_dropped = self.requests_delayed = 0
        self._marker = None
        self._dooms = iter(())
        self._open = True
        self._orders = SimpleQueue()
        self._bell, self._ringer = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="proxy", daemon=True)
        self._thread.start()

    @classmethod
    def before(cls, url):
        """A proxy for the server at this URL, with its own in `.url`."""
        port = urlsplit(url).port
        proxy = cls(port)
        proxy.url = url.replace(f":{port}/", f":{proxy.port}/")
        return proxy

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def delay(self, request, reply=None):
        """Add this many seconds to each direction."""
        self.request_delay, self.reply_delay = request, request if reply is None else reply

    def cut(self):
        """Close every connection. New ones are still accepted."""
        self._order(self._cut_all)

    def refuse(self, seconds=float("inf")):
        """Close every connection, and each new one too, for this long or until `accept()`."""
        self._refuse_until = time.monotonic() + seconds
        self.cut()

    def accept(self):
        self._refuse_until = 0.0

    def drop_reply(self, containing=b""):
        """Once: pass on the next request that holds these bytes, and close its connection in place of the reply."""
        self.dropped.clear()
        self._marker, self._dooms = containing, iter([True])

    def drop_every_other_reply(self, containing):
        """The same for ever, letting each repeat through."""
        self._marker, self._dooms = containing, cycle([True, False])

    def close(self):
        if self._open:
            self._order(self._stop)
            self._thread.join()
            for sock in (self._listener, self._bell, self._ringer):
                sock.close()

    def _order(self, action):
        done = threading.Event()
        self._orders.put((action, done))
        self._ringer.send(b"!")
        assert done.wait(30), "the proxy's thread has died"

    def _stop(self):
        self._cut_all()
        self._open = False

    def _cut_all(self):
        for end in list(self._ends):
            self._cut(end)

    def _cut(self, end):
        for side in (end, end.peer):
            self._ends.discard(side)
            side.socket.close()

    def _serve(self):
        while self._open:
            horizon = time.monotonic() + _TIMER_SLACK
            waits = {end: end.outgoing[0][0] - horizon for end in self._ends if end.outgoing}
            readable, writable, _ = select.select(
                [self._listener, self._bell, *(end for end in self._ends if end.reading)],
                [end for end, wait in waits.items() if wait <= 0],
                [],
                min((wait for wait in waits.values() if wait > 0), default=None),
            )
            for ends, move in ((writable, self._send), (readable, self._receive)):
                for end in ends:
                    if end in self._ends:
                        try:
                            move(end)
                        except BlockingIOError:
                            pass
                        except OSError:
                            self._cut(end)
            if self._listener in readable:
                self._connect()
            if self._bell in readable:
                self._bell.recv(1)
                action, done = self._orders.get()
                action()
                done.set()

    def _connect(self):
        client, _ = self._listener.accept()
        if time.monotonic() >= self._refuse_until:
            with suppress(OSError):
                far = _End(socket.create_connection(("127.0.0.1", self._target)), to_client=False)
                near = _End(client, to_client=True)
                near.peer, far.peer = far, near
                self._ends |= {near, far}
                return
        client.close()

    def _receive(self, end):
        data = end.socket.recv(1 << 18)
        if end.doomed:
            self._cut(end)
            self.replies_dropped += 1
            self.dropped.set()
            return
        if end.to_client and data and self._marker is not None and self._marker in data:
            end.peer.doomed |= next(self._dooms, False)
        end.reading = bool(data)
        delay = self.request_delay if end.to_client else self.reply_delay
        self.requests_delayed += end.to_client and delay > 0
        end.peer.outgoing.append((time.monotonic() + delay, data))

    def _send(self, end):
        due, data = end.outgoing[0]
        if not data:
            self._cut(end)
        elif rest := data[end.socket.send(data) :]:
            end.outgoing[0] = (due, rest)
        else:
            end.outgoing.popleft()
