"""The statuses of a node, and which may follow which.

A node is a step, an item of a map, or an undo. Steps keep their numbers from the plan, and the others are numbered
after them as they appear. A node that is pending may be ready: only its start is recorded.
"""

from typing import Final

PENDING: Final = 0
RUNNING: Final = 1
WAITING: Final = 2
DONE: Final = 3
"""This status and all the higher ones are ends."""
FAILED: Final = 4
BLOCKED: Final = 5
SKIPPED: Final = 6
CANCELLED: Final = 7
UNDONE: Final = 8

NAMES: Final = ("pending", "running", "waiting", "done", "failed", "blocked", "skipped", "cancelled", "undone")

MAY_FOLLOW: Final = {
    PENDING: {RUNNING, WAITING, FAILED, BLOCKED, SKIPPED, CANCELLED},
    RUNNING: {DONE, FAILED, WAITING, PENDING, CANCELLED},
    WAITING: {PENDING, DONE, FAILED, CANCELLED},
    DONE: {UNDONE},
}
"""Only a resume leads anywhere else: it takes any ended node back to pending."""
