"""Applies retention after runs. Most runs only read one small file, which says that it is not yet due."""

import logging
import sys
from pathlib import Path

from inlade.errors import InladeError
from inlade.model.results import Interrupted, RunResult
from inlade.runs.home import Home, find_home
from inlade.runs.retention.schedule import RetentionSchedule

logger = logging.getLogger("inlade")

_LEAST_SECONDS = 2  # that a round may take after a run
_SHARE_OF_RUN = 0.05
_WORKER_SECONDS = 60


def is_due(home: Home) -> bool:
    """The first call starts the clock, and makes the home's project known to others that use the home."""
    stored = RetentionSchedule.read(home)
    schedule, has_changed = stored or RetentionSchedule.begin(home), stored is None
    noted = schedule.retentions.get(str(home.project))
    if home.project and home.retention is not None and noted != home.retention.total_seconds():
        schedule.note_project(home.project, home.retention)
        has_changed = True
    if has_changed:
        schedule.save(home)
    return schedule.is_due(home)


def clean_after_run(home: Home, result: RunResult, seconds: float, into: str | None = None) -> None:
    """`seconds` is how long the run took. `into` is its target's URL, if no project has that."""
    if not result.dry_run and result.status.has_ended:
        try:
            _clean_if_due(home, max(_LEAST_SECONDS, seconds * _SHARE_OF_RUN), into)
        except KeyboardInterrupt:
            raise Interrupted(result) from None


def clean_in_own_process(project: Path) -> None:
    """Clean in a subprocess, so that a worker is spared the libraries and their memory."""
    import subprocess

    command = [sys.executable, "-P", "-m", __name__, str(project)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.stderr:
        logger.warning("%s", done.stderr.strip())


def _clean_if_due(home: Home, seconds: float, into: str | None = None) -> None:
    try:
        if is_due(home):
            from inlade.runs.retention.clean import clean_for

            clean_for(home, seconds, into)
    except (InladeError, OSError) as error:
        logger.warning("Retention could not be applied in full. %s", error)
    except Exception:  # the run's rows have committed, and its caller must learn of that
        logger.exception("Applying retention met a fault in Inlade. Please report it.")


if __name__ == "__main__":
    _clean_if_due(find_home(Path(sys.argv[1])), _WORKER_SECONDS)
