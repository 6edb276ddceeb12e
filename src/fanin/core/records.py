"""The journal's records. Each is `(kind, node, time, data)`, with node -1 for the run as a whole.

These numbers are part of the stored format. Results, payload values and signals are opaque here.
"""

from collections.abc import Sequence
from typing import Any, Final

type Record = tuple[int, int, float, Any]
type Failure = Sequence[str]
"""An error's type, message and traceback."""

RUN: Final = -1

ORIGIN: Final = 0  # How the run was started. A later one starts the journal afresh, on another graph.
START: Final = 1
DONE: Final = 2  # the result
WRITES: Final = 3  # payload values by key
FAIL: Final = 4  # the failure
RETRY: Final = 5  # (failure, time of the next attempt, whether this one was spent)
WAIT: Final = 6  # the time at which a timer or signal stops waiting, or None
WAKE: Final = 7  # A retry's delay has passed.
SKIP: Final = 8  # (reason, whether the step's own `when` said so)
BLOCK: Final = 9  # the reason
DROP: Final = 10  # The node is cancelled: the reason.
INTERRUPT: Final = 11  # one of the causes below
EXPAND: Final = 12  # A map starts: the number of its items.
UNDO: Final = 13  # The step's undo becomes a node.
UNDONE: Final = 14
BLAME: Final = 15  # This step's failure fails the run.
CANCEL: Final = 16
DEADLINE: Final = 17  # the time at which the run times out
ABORT: Final = 18  # The run fails by no step's fault: the failure.
INPUT: Final = 19  # the input, now checked and converted
SIGNAL: Final = 20  # the value
OFFER: Final = 21  # (token, queue) while the node is with other workers, then None
GATE: Final = 22  # the keys of the full limits that the step waits for
CHILD: Final = 23  # (run id, whether the node now waits for it)
LOG: Final = 24  # (level, text)
RESUME: Final = 25  # (token, the steps to run afresh, the maps that keep their done items)
FILTER: Final = 26  # The subscriber's filter turned the event down.

CRASH: Final = "crash"
HANDOVER: Final = "handover"
"""The attempt was cut short, and is not to blame."""
UNLAUNCHED: Final = "unlaunched"
"""The start was stored, but the handler was never called."""
