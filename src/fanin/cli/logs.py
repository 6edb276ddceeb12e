"""Log records as lines on standard error or as JSON, unless the user's code has set up logging itself."""

import logging
import sys
from datetime import UTC, datetime
from textwrap import indent
from typing import TextIO

from fanin.cli import streams
from fanin.cli.text import printable, printable_lines


class _Handler(logging.Handler):
    def __init__(self, *, for_worker: bool, json: TextIO | None) -> None:
        super().__init__()
        self._for_worker = for_worker
        self._json = json

    def emit(self, record: logging.LogRecord) -> None:
        try:
            at, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
            fields = {name: str(vars(record)[name]) for name in ("run_id", "step") if vars(record).get(name)}
            if self._json:
                data = {"at": at.isoformat(), "level": level, "pid": record.process, "logger": record.name}
                streams.write_json(data | fields | {"message": self.format(record)}, self._json, one_line=True)
                return
            words = [f"{at.astimezone():%Y-%m-%d %H:%M:%S}", level, *fields.values()]
            if not self._for_worker:
                words = [level, fields.get("step", "")]
            if not record.name.startswith("fanin"):
                words.append(record.name)
            message = indent(printable_lines(self.format(record)), "  ").lstrip()
            streams.write(f"{printable(' '.join(filter(None, words)))}: {message}\n", sys.stderr)
        except Exception:
            self.handleError(record)


def show_logs(*, for_worker: bool = False, json: TextIO | None = None) -> None:
    """Call this once the user's code is loaded."""
    if json or not logging.root.handlers:
        logging.root.addHandler(_Handler(for_worker=for_worker, json=json))
        # Beside a run's progress, the engine's own account of retries and failures would say everything twice.
        if not (ours := logging.getLogger("fanin" if for_worker else "fanin.step")).level:
            ours.setLevel(logging.INFO)
