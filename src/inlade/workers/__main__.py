"""The entry point of a `TemporaryWorker`'s process."""

import os
import sys
import threading
import traceback
from concurrent.futures import Future
from pathlib import Path

from inlade.errors import InladeError
from inlade.garbage_collection import collect_rarely
from inlade.workers.process import leave, work


def _listen(assignment: Future[tuple[str, int]]) -> None:
    """Read the worker's slots and name from standard input, then exit when the parent closes it."""
    if line := os.read(0, 4096):
        slots, _, name = line.decode().partition(" ")
        assignment.set_result((name, int(slots)))
        os.read(0, 1)
    leave(1)


if __name__ == "__main__":
    collect_rarely()
    assignment: Future[tuple[str, int]] = Future()
    threading.Thread(target=_listen, args=(assignment,), daemon=True).start()
    try:
        work(Path(sys.argv[1]), wait_for_name=assignment.result)
    except InladeError as error:
        print(error, file=sys.stderr)
        leave(1)
    except Exception:
        traceback.print_exc()
        leave(1)
    leave(0)
