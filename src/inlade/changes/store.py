"""Change sets on disk: what was written to one table in one go, as Parquet files beside a manifest.

A file holds one action. It has `row` and `line`, which say where in the feed each
change came from, and text columns `before_N` and `after_N` for the Nth of the part's columns.
"""

import json
import os
import shutil
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.changes.table import Action
from inlade.errors import StorageError
from inlade.formats.replacing import replacing, sync
from inlade.mapping.snapshots import Rehearsed
from inlade.model.results import Change
from inlade.model.tables import TableName
from inlade.model.values import shown
from inlade.targets.protocol import Marker

FORMAT = 1
_MANIFEST = "manifest.json"
_COMMITTED = "committed"
_GROUP_ROWS = 20_000
_GROUP_BYTES = 4 << 20


@dataclass(frozen=True)
class Part:
    action: Action
    columns: tuple[str, ...]
    identity: tuple[str, ...]  # the columns that find the row again; none if nothing does
    key: tuple[str, ...]
    file: str = ""
    rows: int = 0

    def before(self, column_name: str) -> str:
        return f"before_{self.columns.index(column_name)}"

    def after(self, column_name: str) -> str:
        return f"after_{self.columns.index(column_name)}"


@dataclass(frozen=True)
class Origin:
    """Which transaction a change set is of."""

    marker: Marker
    address: str
    connection: str | None
    ledger: TableName | None
    dry_run: bool


@dataclass(frozen=True)
class Subject:
    """Which import wrote which table, and what an undo must know of how it did."""

    name: str
    table: TableName
    version_column: str | None = None
    touch_column: str | None = None
    timezone: str | None = None
    written_columns: tuple[str, ...] = ()
    cascaded: bool = False
    files: tuple[tuple[int, str], ...] = ()  # each file of the feed, with its first row
    by_lines: bool = False  # its import counts lines of ImpEx, of which several may make one change

    def cascading(self, cascaded: bool) -> "Subject":
        return replace(self, cascaded=cascaded)


@dataclass(frozen=True)
class ChangeSet:
    folder: Path
    origin: Origin
    subject: Subject
    parts: tuple[Part, ...]

    @classmethod
    def open(cls, folder: Path) -> "ChangeSet":
        with _storing(folder):
            manifest = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
        if manifest["format"] > FORMAT:
            raise StorageError(
                f"The change set in {folder} has format {manifest['format']}, and this Inlade knows "
                f"up to {FORMAT}. Upgrade Inlade."
            )
        parts = tuple(map(_part, manifest["parts"]))
        return cls(folder, origin_of(manifest["origin"]), _subject(manifest["subject"]), parts)

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / _MANIFEST).exists()

    @classmethod
    def all_in(cls, folder: Path) -> list["ChangeSet"]:
        """The change sets of a run, in the order in which they were begun."""
        return [cls.open(manifest.parent) for manifest in sorted(folder.glob(f"**/{_MANIFEST}"))]

    @property
    def is_confirmed(self) -> bool:
        """Whether COMMIT was seen to succeed. If not, only the ledger knows."""
        return (self.folder / _COMMITTED).exists()

    def confirm(self) -> None:
        with suppress(OSError):
            (self.folder / _COMMITTED).touch()

    def batches(self, part: Part, rows: int = _GROUP_ROWS) -> Iterator[pa.RecordBatch]:
        with self.opened(part) as file:
            yield from file.iter_batches(rows, use_threads=False)

    def changes(self, part: Part, batch_rows: int = 1000) -> Iterator[Change]:
        for batch in self.batches(part, batch_rows):
            yield from self.changes_in(part, batch)

    def changes_in(self, part: Part, rows: pa.RecordBatch | pa.Table) -> Iterator[Change]:
        starts, present = [start for start, _ in self.subject.files], set(rows.column_names)
        befores = {name: own for name in part.columns if (own := part.before(name)) in present}
        afters = {name: own for name in part.columns if (own := part.after(name)) in present}
        for row in rows.to_pylist():
            from_feed = row["line"] is not None and starts
            file = self.subject.files[bisect_right(starts, row["row"]) - 1][1] if from_feed else None
            before = {name: row[own] for name, own in befores.items()}
            after = {name: row[own] for name, own in afters.items()}
            yield change_of(part.action, part.key or part.identity, before, after, file, row["line"])

    @contextmanager
    def opened(self, part: Part) -> Iterator[pq.ParquetFile]:
        with _storing(self.folder), pq.ParquetFile(self.folder / part.file) as file:
            yield file

    def rehearsed(self) -> list[Rehearsed]:
        found = []
        for part in self.parts:
            names = {
                name: (part.before if part.action is Action.DELETE else part.after)(name)
                for name in part.columns
            }
            identity = () if part.action is Action.INSERT else part.identity
            found.append(Rehearsed(self.subject.table, part.action, self.folder / part.file, names, identity))
        return found


def change_of(
    action: Action,
    key: Sequence[str],
    before: Mapping[str, str | None],
    after: Mapping[str, str | None],
    file: str | None,
    line: int | None,
) -> Change:
    names = [name for name in after or before if action is not Action.UPDATE or before[name] != after[name]]
    return Change(
        action=str(action),
        key={name: shown((after or before).get(name)) for name in key},
        before={name: shown(before[name]) for name in names if before},
        after={name: shown(after[name]) for name in names if after},
        file=file,
        line=line,
    )


@dataclass
class _OpenPart:
    name: str
    writer: pq.ParquetWriter
    rows: int = 0
    waiting: list[pa.Table] = field(default_factory=list)
    _thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    _writing: Future[None] | None = None

    def flush(self) -> None:
        """In the background, so that the database need not wait for its next chunk."""
        if self._writing:
            self._writing.result()
        self._writing = None
        if self.waiting:
            self._writing = self._thread.submit(self.writer.write_table, pa.concat_tables(self.waiting))
            self.waiting.clear()

    def close(self) -> None:
        self._thread.shutdown()
        self.writer.close()
        if self._writing:
            self._writing.result()


class Recorder:
    """Writes one change set. It is whole, and safe on disk, once `finish` returns."""

    def __init__(self, folder: Path, origin: Origin, subject: Subject) -> None:
        self.folder = folder
        self.origin = origin
        self.subject = subject
        self._parts: dict[Part, _OpenPart] = {}

    def add(self, part: Part, rows: pa.Table) -> None:
        with _storing(self.folder):
            if part not in self._parts:
                self.folder.mkdir(parents=True, exist_ok=True)
                name = f"{len(self._parts)}-{part.action}.parquet"
                writer = pq.ParquetWriter(
                    self.folder / name,
                    rows.schema,
                    compression="lz4",
                    use_dictionary=False,
                    write_statistics=False,
                )
                self._parts[part] = _OpenPart(name, writer)
            opened = self._parts[part]
            opened.rows += len(rows)
            opened.waiting.append(rows)
            waiting = opened.waiting
            if (
                len(waiting) >= 200
                or len(rows) >= _GROUP_ROWS
                or sum(t.nbytes for t in waiting) >= _GROUP_BYTES
            ):
                opened.flush()

    def finish(self) -> ChangeSet:
        parts = tuple(
            replace(part, file=opened.name, rows=opened.rows) for part, opened in self._parts.items()
        )
        manifest = {
            "format": FORMAT,
            "origin": asdict(self.origin),
            "subject": asdict(self.subject),
            "parts": [asdict(part) for part in parts],
        }
        with _storing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            for opened in self._parts.values():
                opened.flush()
                opened.close()
                sync(self.folder / opened.name)
            with replacing(self.folder / _MANIFEST) as file:
                file.write(json.dumps(manifest, indent=1).encode())
            for folder in (self.folder, self.folder.parent, self.folder.parent.parent):
                sync(folder)
        return ChangeSet(self.folder, self.origin, self.subject, parts)

    def discard(self) -> None:
        for opened in self._parts.values():
            with suppress(OSError):
                opened.close()
        shutil.rmtree(self.folder, ignore_errors=True)


@contextmanager
def _storing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StorageError(
            f"Cannot use the change set in {folder}: {cause}. Check the space and the permissions there."
        ) from error


def origin_of(stored: dict[str, Any]) -> Origin:
    ledger = stored["ledger"] and TableName(**stored["ledger"])
    return Origin(
        Marker(**stored["marker"]), stored["address"], stored["connection"], ledger, stored["dry_run"]
    )


def _subject(stored: dict[str, Any]) -> Subject:
    return replace(
        Subject(**stored),
        table=TableName(**stored["table"]),
        written_columns=tuple(stored["written_columns"]),
        files=tuple(map(tuple, stored["files"])),
    )


def _part(stored: dict[str, Any]) -> Part:
    columns, identity, key = (tuple(stored[name]) for name in ("columns", "identity", "key"))
    return Part(Action(stored["action"]), columns, identity, key, stored["file"], stored["rows"])
