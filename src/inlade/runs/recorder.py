"""Records a run in the history: its number, each import's outcome, and its end."""

import logging
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, field, replace
from types import FrameType
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from inlade.errors import StorageError
from inlade.loading.context import RunContext
from inlade.messages import for_flags
from inlade.model.frozen import frozen
from inlade.model.results import ImportResult, Progress, RunResult, Start, Status, by_table, overall_status
from inlade.runs.cancellation import on_cancel
from inlade.runs.home import Home
from inlade.runs.retention.automatic import clean_after_run
from inlade.state.killed_runs import Recovery, if_killed
from inlade.state.run_writer import Recorder, started_here

if TYPE_CHECKING:
    from inlade.changes.change_set import Origin
    from inlade.loading.preview_check import PreviewCheck

logger = logging.getLogger("inlade")

_CANCEL_POLL = 0.2  # seconds


@frozen
class Caller:
    """Who has asked for a run, if not this process's own user."""

    trigger: str
    name: str
    on_start: Callable[[int], None] | None = None
    review: "PreviewCheck | None" = None


@frozen(kw_only=True)
class RunSettings:
    home: Home
    name: str
    kind: str
    dry_run: bool = False
    memory_limit: int = 10**9
    progress: Callable[[Progress], None] | None = None
    alias: str | None = None
    urls: Mapping[str, str] = field(default_factory=dict, repr=False)
    details: Mapping[str, Any] = field(default_factory=dict)  # kept with each import, for an undo
    spell: Callable[[str], str] = for_flags  # words the options in a message as the caller knows them
    run_as: str | None = None
    caller: Caller | None = None
    into: str | None = field(default=None, repr=False)  # the target's URL, if no project has it


class RecordedRun:
    def __init__(self, history: Recorder, context: RunContext, settings: RunSettings, start: Start) -> None:
        self._settings = settings
        self._start = start
        self.context = context
        self.error: str | None = None
        self._history = history
        self._results: dict[int, ImportResult] = {}
        self._has_begun_to_commit = False
        self._unfinished: dict[int, str | None] = {}
        self._logged: set[tuple[int, str]] = set()

    def record(self, position: int, result: ImportResult, unfinished: str | None = None) -> None:
        """`unfinished` is the error that the import ends with, should the process be killed from now on."""
        result = self._results[position] = result.spelt(self._settings.spell)
        is_final = self._has_begun_to_commit and (result.status.has_ended or unfinished)
        self._unfinished[position] = unfinished
        self._save(position, Recovery(unfinished) if is_final else None)
        parts = by_table([result])
        has_several = len(self._results) > 1 or len({part.name for part in parts}) > 1
        for part in parts:
            prefix = f"{part.name}: " if has_several else ""
            for warning in part.warnings:
                self._log_once(position, logging.WARNING, prefix + warning)
            if part.error:
                self._log_once(position, logging.ERROR, prefix + part.error)

    def expect(
        self,
        origins: "Sequence[Origin]",
        position: int,
        result: ImportResult,
        unfinished: str | None = None,
        parts: str | None = None,
    ) -> None:
        """Before COMMIT, note what `record` will be given after it. All imports must have been recorded."""
        if not self.context.dry_run:
            self._has_begun_to_commit = True
            committed = if_killed(result.spelt(self._settings.spell), unfinished)
            self._save(
                position, Recovery(self._unfinished[position], tuple(map(asdict, origins)), committed, parts)
            )

    def note_finished(self, position: int) -> None:
        """Note that the import has done what `record` was told is unfinished."""
        if self._unfinished[position]:
            self.record(position, self._results[position])

    @property
    def result(self) -> RunResult:
        results = by_table(self._results[position] for position in sorted(self._results))
        statuses = {result.status for result in results} | ({Status.FAILED} if self.error else set())
        status = Status.SKIPPED if statuses == {Status.SKIPPED} else overall_status(statuses)
        context = self.context
        error = self.error and self._settings.spell(self.error)
        return RunResult(
            context.number, status, context.dry_run, results, self._settings.name, error, (), self._start
        )

    def finish(self) -> None:
        shutil.rmtree(self.context.scratch, ignore_errors=True)
        result = self.result
        try:
            self._history.finish_run(self.context.number, result.status, result.error)
            self.context.run_files.push(self.context.folder)
        except StorageError as error:
            self._log_once(-1, logging.WARNING, str(error))

    def _save(self, position: int, recovery: Recovery | None) -> None:
        number, result = self.context.number, self._results[position]
        try:
            self._history.record_import(number, position, result, self._settings.details, recovery)
        except StorageError as error:
            # By now rows may be committed, and the caller must still learn of that.
            self._log_once(-1, logging.WARNING, str(error))

    def _log_once(self, position: int, level: int, message: str) -> None:
        if (position, message) not in self._logged:
            self._logged.add((position, message))
            logger.log(level, "%s", message)


@contextmanager
def recorded_run(settings: RunSettings) -> Iterator[RecordedRun]:
    uuid, caller, began = str(uuid4()), settings.caller, time.monotonic()
    start = Start(caller.trigger, caller.name, settings.run_as) if caller else started_here(settings.run_as)
    start = replace(start, alias=settings.alias)
    with settings.home.recorder() as history:
        number = history.start_run(
            uuid=uuid, name=settings.name, kind=settings.kind, dry_run=settings.dry_run, start=start
        )
        context = RunContext(
            home=settings.home.folder,
            run_files=settings.home.run_files(),
            number=number,
            uuid=uuid,
            dry_run=settings.dry_run,
            memory_limit=settings.memory_limit,
            progress=settings.progress,
            is_undo=settings.kind == "undo",
            alias=settings.alias,
            urls=settings.urls,
            review=caller.review if caller else None,
        )
        context.run_files.move_old_run_aside(number, uuid)
        run = RecordedRun(history, context, settings, start)
        try:
            if caller and caller.on_start:
                caller.on_start(number)
            with _stopped_on_request(history, number):
                yield run
        finally:
            with uninterrupted():
                run.finish()
    clean_after_run(settings.home, run.result, time.monotonic() - began, settings.into)


@contextmanager
def _stopped_on_request(history: Recorder, number: int) -> Iterator[None]:
    """Let `inlade cancel` do what Ctrl-C does, if the program has set `on_cancel`."""
    ended, interrupt = threading.Event(), on_cancel.get()

    def watch() -> None:
        while not ended.wait(_CANCEL_POLL):
            if interrupt and history.locks.is_asked_to_stop(number):
                interrupt()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay a first Ctrl-C until the block has ended, so that what was committed is also recorded."""
    usual = signal.getsignal(signal.SIGINT)
    # A handler that was installed from outside Python could not be put back.
    if usual is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[FrameType | None] = []

    def defer(_signal: int, frame: FrameType | None) -> None:
        if pressed:
            raise KeyboardInterrupt
        pressed.append(frame)

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed:
        (usual if callable(usual) else signal.default_int_handler)(signal.SIGINT, pressed[0])
