"""The worker that `inlade run` starts for itself. Its arguments are the project, its slots and its name."""

import gc
import sys
import traceback
from pathlib import Path

from inlade.engine.working import leave, leave_with_parent, work
from inlade.errors import InladeError

if __name__ == "__main__":
    gc.set_threshold(200_000)
    leave_with_parent()
    try:
        work(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    except InladeError as error:
        print(error, file=sys.stderr)
        leave(1)
    except Exception:
        traceback.print_exc()
        leave(1)
    leave(0)
