"""Who works on import sets: the protocol, and threads of this process."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from inlade.loading.context import RunContext
from inlade.loading.sets.tasks import SetOutput, SetTask, work_on
from inlade.model.definitions import ImportDefinition
from inlade.model.results import SetResult, Status


@dataclass(frozen=True)
class SetState:
    result: SetResult
    output: SetOutput | None = None
    error: BaseException | None = None


class SetPool(Protocol):
    folder: Path  # for the sets' files

    @property
    def slots(self) -> int: ...

    def submit(self, task: SetTask) -> None: ...

    def states(self) -> list[SetState]:
        """Of the sets, in the order in which they were submitted."""

    def fetch(self, output: SetOutput) -> Path:
        """Its folder, on this machine."""

    def close(self) -> None: ...


class ThreadPool:
    def __init__(self, run: RunContext, definition: ImportDefinition) -> None:
        self.folder = run.scratch / f"sets-{run.serial('sets')}"
        self.slots = os.cpu_count() or 1
        self._run = run
        self._definition = definition
        self._threads = ThreadPoolExecutor(self.slots, "thread")
        self._states: list[SetState] = []
        self._is_closed = False

    def submit(self, task: SetTask) -> None:
        self._states.append(SetState(SetResult(task.number, task.rows, Status.PENDING)))
        self._threads.submit(self._work, task, len(self._states) - 1)

    def states(self) -> list[SetState]:
        return list(self._states)

    def fetch(self, output: SetOutput) -> Path:
        return self.folder / output.folder

    def close(self) -> None:
        self._is_closed = True

    def _work(self, task: SetTask, place: int) -> None:
        def go_on(_rows: int) -> None:
            if self._is_closed:
                raise KeyboardInterrupt

        worker = threading.current_thread().name
        result = SetResult(task.number, task.rows, Status.RUNNING, worker, datetime.now(UTC))
        self._states[place] = SetState(result)
        output, error = None, None
        try:
            source, folder = self.folder / task.file, self.folder / str(place)
            output = work_on(task, self._definition, self._run, source, folder, go_on)
        except BaseException as raised:
            error = raised
        status = Status.FAILED if error else Status.SUCCEEDED
        self._states[place] = SetState(
            replace(result, status=status, finished_at=datetime.now(UTC)), output, error
        )
