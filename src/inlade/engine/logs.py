"""The log of `inlade worker` and its helpers: a line for each event, as text or JSON."""

import io
import json
import logging
import sys
from datetime import UTC, datetime

from inlade.model.results import json_time
from inlade.model.text import printable

_IDS = ("plan", "run", "job", "status")

# What becomes of runs and jobs. A command reports that in its own way, so only `configure` lets it be heard.
journal = logging.getLogger("inlade.journal")
journal.propagate = False
journal.addHandler(logging.NullHandler())

ids: dict[str, object] = {}  # what all lines of this process are about, for now


def configure(form: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    logging.captureWarnings(True)
    for library in ("alembic", "asyncssh", "botocore", "aiobotocore"):
        logging.getLogger(library).setLevel(logging.WARNING)
    own = logging.getLogger("inlade")
    own.handlers.clear()
    own.propagate = journal.propagate = True


class Prints(io.TextIOBase):
    """Stands for a standard stream, and logs each line that a hook prints."""

    def __init__(self) -> None:
        self._begun = ""

    def write(self, text: str) -> int:
        *lines, self._begun = (self._begun + text).split("\n")
        for line in lines:
            logging.getLogger("inlade.hook").info("%s", line)
        return len(text)

    def flush(self) -> None:
        if self._begun:
            self.write("\n")

    def fileno(self) -> int:
        return 2


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, object]:
        time, message = json_time(datetime.fromtimestamp(record.created, UTC)), super().format(record)
        own = {name: value for name in _IDS if (value := getattr(record, name, None))}
        return {"time": time, "level": record.levelname.lower(), "message": message, **ids, **own}


class _Text(_Json):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        about = ", ".join(f"{name} {fields[name]}" for name in ("run", "job") if name in fields)
        line = f"{fields['time']} {fields['level']:7} {f'[{about}] ' if about else ''}{fields['message']}"
        return "\n    ".join(map(printable, line.split("\n")))
