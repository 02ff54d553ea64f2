"""Keeps what hooks print and log with their run, for the console."""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from inlade.engine import logs
from inlade.errors import StorageError
from inlade.history.logs import keep
from inlade.history.store import History

MOST_LINES = 1000  # of one job


class Keeper(logging.Handler):
    """Lines wait in memory until `flush`."""

    def __init__(self, history: History) -> None:
        super().__init__(logging.INFO)
        self.history = history
        self._waiting: list[tuple[object, datetime, str, object, str]] = []
        self._job: tuple[object, object] | None = None
        self._count = 0

    def emit(self, record: logging.LogRecord) -> None:
        run, job = logs.ids.get("run"), logs.ids.get("job")
        if run is None or record.name == logs.journal.name:  # the board keeps its own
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
            self._waiting.append(
                (run, datetime.fromtimestamp(record.created, UTC), record.levelname, job, message)
            )

    def flush(self) -> None:
        assert self.lock is not None
        with self.lock:
            lines, self._waiting = self._waiting, []
            if lines:
                with suppress(StorageError), self.history.connect() as connection:
                    for line in lines:
                        keep(connection, *line)
                    connection.commit()
