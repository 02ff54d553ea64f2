"""Starts the worker that `inlade run` uses when no shared worker is running.

DBOS and the helper pool take over a whole process. The caller may be a user's program, so the worker gets a
process of its own.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


class TemporaryWorker:
    """The process starts up at once, works after `begin`, and exits when its standard input is closed."""

    def __init__(self, project: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "inlade.workers", str(project)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},  # hooks may be there
            start_new_session=True,  # Ctrl-C is for the caller, who cancels the run
        )

    def begin(self, name: str, slots: int) -> None:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):  # the caller sees from `process` that it has exited
            self.process.stdin.write(f"{slots} {name}".encode())

    def close(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()
        self.process.kill()
        self.process.wait()
