"""Sharing one import's rows out as sets, and gathering what comes back."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from inlade.lake.manifests import checksum_of
from inlade.lake.staged import StagedVersion
from inlade.loading.batch_files import BatchFile, read_batches
from inlade.loading.context import RunContext
from inlade.loading.sets.dealing import Dealer
from inlade.loading.sets.pools import SetPool, ThreadPool
from inlade.loading.sets.tasks import MAPPED_ROWS, REJECTS, SetOutput, SetTask
from inlade.loading.transformed import TransformedRows
from inlade.mapping.inputs import Casting, MappedBatch, Mapper
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import ROW, Layout
from inlade.model.plain import to_plain
from inlade.model.results import SetResult, Status

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2  # seconds between looks at the sets


class Sharing:
    """Serves once: for the hooks or, where there are none, for the casts."""

    def __init__(
        self,
        run: RunContext,
        definition: ImportDefinition,
        table: str,
        connection: str | None,
        on_change: Callable[[tuple[SetResult, ...]], None],
    ) -> None:
        assert definition.partitions is not None
        self._pool: SetPool = run.set_pool(definition.name) if run.set_pool else ThreadPool(run, definition)
        self._run = run
        self._definition = definition
        self._rule = definition.partitions
        self._about = definition.name, table, connection
        self._on_change = on_change
        self._dealing: tuple[Dealer, Layout, Casting | None] | None = None
        self._files: dict[int, BatchFile] = {}
        self._taken = 0
        self._told: tuple[SetResult, ...] = ()

    def take_as_read(self, layout: Layout, batch: pa.RecordBatch) -> None:
        """Hooks can start on a set while the feed is still being read."""
        if self._dealing is None:
            self._begin(layout)
        self._take(batch.append_column(ROW, pa.arange(self._taken, self._taken + len(batch))))
        self._outputs()

    def transformed(self, sent: StagedVersion) -> TransformedRows:
        if self._dealing is None:
            self._begin(sent.layout)
            for batch in sent.batches():
                self._take(batch)
        done = self._finish("transforming")
        return TransformedRows(sent, [(folder, each.pieces) for folder, each in done if each.pieces])

    def mapped(self, mapper: Mapper, sent: StagedVersion) -> Iterator[MappedBatch]:
        self._begin(sent.layout, mapper.casting)
        for batch in sent.batches():
            self._take(batch, [*mapper.columns, ROW])
        for folder, output in self._finish("mapping"):
            rejects = read_batches(folder / REJECTS) if (folder / REJECTS).exists() else ()
            yield from (MappedBatch(None, [pa.table(batch)], 0) for batch in rejects)
            yield from (MappedBatch(pa.table(batch), [], 0) for batch in read_batches(folder / MAPPED_ROWS))
            yield MappedBatch(None, [], output.skipped)

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        self._pool.close()
        if not all(each.status.has_ended for each in self._told):
            self._on_change(
                tuple(
                    each if each.status.has_ended else replace(each, status=Status.CANCELLED)
                    for each in self._told
                )
            )

    def _begin(self, layout: Layout, casting: Casting | None = None) -> None:
        count = self._rule.count or min(self._pool.slots, self._rule.most)
        self._dealing = Dealer(self._definition, layout, count), layout, casting

    def _take(self, batch: pa.RecordBatch, columns: list[str] | None = None) -> None:
        assert self._dealing is not None
        self._taken += len(batch)
        for number, rows in self._dealing[0].deal(batch):
            if number not in self._files:
                self._files[number] = BatchFile(self._pool.folder / f"dealt-{os.urandom(8).hex()}")
            self._files[number].write(rows.select(columns) if columns else rows)
            if self._files[number].rows == self._rule.size:
                self._submit(number)

    def _submit(self, number: int) -> None:
        assert self._dealing is not None
        file = self._files.pop(number)
        file.close()
        task = SetTask(*self._about, number + 1, file.rows, "", *self._dealing[1:])
        with storage_errors():
            content = json.dumps([checksum_of(file.path), to_plain(task)])
            name = f"{hashlib.sha256(content.encode()).hexdigest()[:24]}.arrow"
            file.path.replace(file.path.with_name(name))
        self._pool.submit(replace(task, file=name))

    def _finish(self, step: str) -> list[tuple[Path, SetOutput]]:
        for number in sorted(self._files):
            self._submit(number)
        advance, counted = self._run.counter(self._definition.name, step, self._taken), 0
        pause = _FIRST_PAUSE
        while (outputs := self._outputs()) is None:
            done = sum(each.rows for each in self._told if each.status.has_ended)
            if done > counted:
                advance(done - counted)
                counted = done
            time.sleep(pause := min(pause * 1.2, _LONGEST_PAUSE))
        return [(self._pool.fetch(each), each) for each in outputs]

    def _outputs(self) -> list[SetOutput] | None:
        """None until every set that was submitted has ended. Raises the error of one that has failed."""
        states = self._pool.states()
        if (results := tuple(each.result for each in states)) != self._told:
            self._told = results
            self._on_change(results)
        for each in states:
            if each.error:
                raise each.error
        outputs = [each.output for each in states if each.output]
        return outputs if len(outputs) == len(states) else None
