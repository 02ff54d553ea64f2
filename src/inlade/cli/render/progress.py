"""Shows a progress bar during a long run, and prints the run's result."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from inlade.cli import terminal
from inlade.cli.errors import exit_status, explain_imports
from inlade.cli.render import results
from inlade.cli.terminal import cut, printable
from inlade.model.results import Interrupted, Progress, RunResult, overall_status

QUIET_SECONDS = 1.5
REDRAW_SECONDS = 0.1

EXIT_STATUSES = "Exit status: 0 succeeded, 1 failed or cancelled, 2 wrong usage, 3 ended with rejects."


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """Yield a function that takes progress from any thread. The bar is erased when the block ends."""
    bar = _Bar()
    if not (sys.stderr and sys.stderr.isatty()):
        yield bar.note
        return
    drawing = threading.Thread(target=bar.draw, name="progress bar", daemon=True)
    drawing.start()
    try:
        yield bar.note
    finally:
        bar.ended.set()
        drawing.join()


class _Bar:
    def __init__(self) -> None:
        self.ended = threading.Event()
        self._latest = Progress(name="", step="starting", done=0, total=None)

    def note(self, progress: Progress) -> None:
        self._latest = progress

    def draw(self) -> None:
        if self.ended.wait(QUIET_SECONDS):
            return
        from rich import console, progress

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[count]}", markup=False),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        with suppress(OSError), display:  # a terminal that goes away must not disturb the load
            shown = None
            task = display.add_task("", count="")
            while not self.ended.wait(REDRAW_SECONDS):
                latest = self._latest
                if shown != (latest.name, latest.step):
                    shown = (latest.name, latest.step)
                    display.remove_task(task)
                    title = f"{printable(cut(latest.name, 30))} {latest.step}".strip()
                    task = display.add_task(title, total=latest.total, count="")
                count = f"{latest.done:,} rows" if latest.done else ""
                display.update(task, completed=latest.done, total=latest.total, count=count, refresh=True)


def run_and_report(start: Callable[[Callable[[Progress], None]], RunResult], as_json: bool) -> int:
    """Call `start` under a progress bar, print its result, and return the exit status."""
    try:
        with progress_bar() as progress, terminal.redirect_prints():
            result = start(progress)
    except Interrupted as interrupted:
        result = interrupted.result
    if as_json:
        terminal.out_json(result.to_dict(details=result.dry_run))
    else:
        terminal.out(*results.summary(result, changes=result.dry_run))
    explain_imports(result)
    return exit_status(overall_status(run.status for run in result.tree if run.status.has_ended))
