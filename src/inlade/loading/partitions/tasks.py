"""Maps or transforms one import set, and defines the pools of threads or workers that do so."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from inlade.formats.batches import BATCH_BYTES
from inlade.loading.context import RunContext
from inlade.loading.hooks import context_for
from inlade.loading.tally import Tally
from inlade.loading.transforms.row_hooks import (
    BatchFile,
    HookOutput,
    Transformer,
    read_batches,
    transform_into,
)
from inlade.mapping.mapper import CastPlan, Mapper
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import Layout
from inlade.model.results import SetResult, Status

MAPPED_ROWS, REJECTS = "rows.arrow", "rejects.arrow"


@dataclass(frozen=True)
class SetTask:
    """One set to process. With `casting` its rows are mapped, and otherwise passed through the hooks."""

    name: str  # of the import
    table: str
    connection: str | None
    number: int
    rows: int
    file: str  # named by its content, so that a set that is done need not be done again
    layout: Layout
    casting: CastPlan | None = None
    child: str | None = None  # the name of the import's child that the rows are of


@dataclass(frozen=True)
class SetOutput:
    folder: str
    pieces: HookOutput | None = None
    skipped: int = 0


def process_set(
    task: SetTask,
    definition: ImportDefinition,
    run: RunContext,
    source: Path,
    folder: Path,
    on_rows: Callable[[int], None],
) -> SetOutput:
    batches = _gathered(read_batches(source))
    definition = next((level for level in levels_of(definition) if level.name == task.child), definition)
    if task.casting is None:
        context = context_for(run, Tally(definition.name, task.table), task.connection, with_result=False)
        transformer = Transformer(definition, task.layout, context)
        return SetOutput(folder.name, transform_into(batches, transformer, folder, on_rows))
    mapper, skipped = None, 0
    with BatchFile(folder / MAPPED_ROWS) as rows, BatchFile(folder / REJECTS) as rejects:
        for batch in batches:
            mapper = mapper or Mapper(definition, task.casting, batch.schema)
            mapped = mapper.map(batch)
            rows.write(mapped.rows)
            for rejected in mapped.rejects:
                rejects.write(rejected)
            skipped += mapped.skipped
            on_rows(len(batch))
    return SetOutput(folder.name, skipped=skipped)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches, as partitioning leaves each set a small share of every batch."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= BATCH_BYTES // 2:
            yield pa.concat_batches(held)
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)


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
        """Return the states of the sets, in the order in which they were submitted."""

    def fetch(self, output: SetOutput) -> Path:
        """Return the output's folder on this machine, downloading it if need be."""

    def close(self) -> None: ...


SetPools = Callable[[str], SetPool]  # by the import's name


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
        def stop_if_closed(_rows: int) -> None:
            if self._is_closed:
                raise KeyboardInterrupt

        worker = threading.current_thread().name
        result = SetResult(task.number, task.rows, Status.RUNNING, worker, datetime.now(UTC))
        self._states[place] = SetState(result)
        output, error = None, None
        try:
            source, folder = self.folder / task.file, self.folder / str(place)
            output = process_set(task, self._definition, self._run, source, folder, stop_if_closed)
        except BaseException as raised:
            error = raised
        status = Status.FAILED if error else Status.SUCCEEDED
        self._states[place] = SetState(
            replace(result, status=status, finished_at=datetime.now(UTC)), output, error
        )
