"""The worker that `inlade run` starts for itself.

DBOS and the helpers take a whole process, so it is not the caller's, which may be a user's program.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


class TemporaryWorker:
    """It gets ready at once, and works once it is given a name. It ends when its standard input does."""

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
        with suppress(BrokenPipeError):  # it has ended, which its process tells
            self.process.stdin.write(f"{slots} {name}".encode())

    def close(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()
        self.process.kill()
        self.process.wait()
