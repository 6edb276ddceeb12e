"""What went wrong with a request, as the status and JSON body that the API answers with."""

from collections.abc import Mapping
from typing import Any

from fanin import FaninError, RunConflict, StoreError, StoreUnavailable, UnknownRun, UnknownWorkflow

_KINDS: list[tuple[type[FaninError], int, str, str | None]] = [
    (UnknownRun, 404, "unknown_run", "id"),
    (UnknownWorkflow, 404, "unknown_workflow", "workflow"),
    (RunConflict, 409, "conflict", "id"),
    (StoreUnavailable, 503, "store_unavailable", None),
    (StoreError, 502, "store_error", None),
    (FaninError, 400, "invalid", None),
]


class Problem(Exception):
    def __init__(
        self, status: int, code: str, message: str, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers
        # An error may quote bytes from the request that are not text.
        self.body: dict[str, Any] = {"error": message.encode(errors="replace").decode(), "code": code, "field": field}


def invalid(field: str, message: str) -> Problem:
    return Problem(400, "invalid", f"{field}: {message.removeprefix(f'{field} ')}", field)


def problem_of(error: FaninError) -> Problem:
    _, status, code, field = next(kind for kind in _KINDS if isinstance(error, kind[0]))
    return Problem(status, code, str(error), field)
