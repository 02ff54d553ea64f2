"""The log of a worker and its helpers, which is printed as text or JSON and stored with each run."""

import io
import json
import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime

from inlade.errors import StorageError
from inlade.model.results import json_time
from inlade.model.safe_text import printable
from inlade.state.logs import add_line
from inlade.state.store import History

_IDS = ("plan", "run", "job", "status")

# Starts and ends of runs and jobs. Commands print their own reports, so only `configure` turns it on.
journal = logging.getLogger("inlade.journal")
journal.propagate = False
journal.addHandler(logging.NullHandler())

ids: dict[str, object] = {}  # the worker, run and job that this process adds to every line

MOST_LINES = 1000  # of one job


def configure(log_format: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    logging.captureWarnings(True)
    for library in ("alembic", "asyncssh", "botocore", "aiobotocore"):
        logging.getLogger(library).setLevel(logging.WARNING)
    logger = logging.getLogger("inlade")
    logger.handlers.clear()
    logger.propagate = journal.propagate = True


class PrintLogger(io.TextIOBase):
    """Replaces a standard stream, and logs each line that a hook prints."""

    def __init__(self) -> None:
        self._partial_line = ""

    def write(self, text: str) -> int:
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in lines:
            logging.getLogger("inlade.hook").info("%s", line)
        return len(text)

    def flush(self) -> None:
        if self._partial_line:
            self.write("\n")

    def fileno(self) -> int:
        return 2


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, object]:
        time, message = json_time(datetime.fromtimestamp(record.created, UTC)), super().format(record)
        record_ids = {name: value for name in _IDS if (value := getattr(record, name, None))}
        return {"time": time, "level": record.levelname.lower(), "message": message, **ids, **record_ids}


class _Text(_Json):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        about = ", ".join(f"{name} {fields[name]}" for name in ("run", "job") if name in fields)
        line = f"{fields['time']} {fields['level']:7} {f'[{about}] ' if about else ''}{fields['message']}"
        return "\n    ".join(map(printable, line.split("\n")))


class RunLogHandler(logging.Handler):
    """Stores what hooks print and log with their run. Lines wait in memory until `flush`."""

    def __init__(self, history: History) -> None:
        super().__init__(logging.INFO)
        self.history = history
        self._waiting: list[tuple[object, datetime, str, object, str]] = []
        self._job: tuple[object, object] | None = None
        self._count = 0

    def emit(self, record: logging.LogRecord) -> None:
        run, job = ids.get("run"), ids.get("job")
        if run is None or record.name == journal.name:  # JobStore stores those lines itself
            return
        self._count = self._count + 1 if (run, job) == self._job else 1
        self._job = run, job
        if self._count <= MOST_LINES + 1:
            try:
                message = record.getMessage()
            except Exception:
                return  # the handler of the worker's log reports it
            if self._count > MOST_LINES:
                message = "Further lines are only in the worker's own log."
            logged_at = datetime.fromtimestamp(record.created, UTC)
            self._waiting.append((run, logged_at, record.levelname, job, message))

    def flush(self) -> None:
        assert self.lock is not None
        with self.lock:
            lines, self._waiting = self._waiting, []
            if lines:
                with suppress(StorageError), self.history.connect() as connection:
                    for line in lines:
                        add_line(connection, *line)
                    connection.commit()
