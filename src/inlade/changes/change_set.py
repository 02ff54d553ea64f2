"""Stores change sets: what was written to one table in one go, as Parquet files beside a manifest.

A file holds one action. It has `row` and `line`, which say where in the feed each
change came from, and text columns `before_N` and `after_N` for the Nth of the part's columns.
The checksums find damage, and are no guard against tampering.
"""

import json
import os
import shutil
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.changes.pending import Action
from inlade.errors import DamagedFileError, StorageError
from inlade.formats.atomic_files import atomic_write, sync
from inlade.mapping.snapshots import DryRunWrite
from inlade.model.frozen import frozen
from inlade.model.results import Change
from inlade.model.serialization import from_stored
from inlade.model.tables import TableName
from inlade.model.values import display_value
from inlade.targets.protocol import Location, Marker

CHECKSUM = "checksum"
_BLOCK = 1 << 20

FORMAT = 2  # 1 had no checksums
_MANIFEST = "manifest.json"
_COMMITTED = "committed"
_JOINED_AT_MOST = 50
_GROUP_TABLES = 200
_GROUP_ROWS = 20_000
_GROUP_BYTES = 4 << 20


@frozen
class Part:
    """One file of a change set: the rows that share an action and a set of columns."""

    action: Action
    columns: tuple[str, ...]
    identity: tuple[str, ...]  # the columns that find the row again; none if nothing does
    key: tuple[str, ...]
    file: str = ""
    rows: int = 0
    checksum: str | None = None

    def before(self, column_name: str) -> str:
        return f"before_{self.columns.index(column_name)}"

    def after(self, column_name: str) -> str:
        return f"after_{self.columns.index(column_name)}"


@frozen
class Origin:
    """Identifies the transaction that wrote a change set."""

    marker: Marker
    address: str
    connection: str | None
    ledger: TableName | None
    dry_run: bool
    location: Location | None = None
    schemas: tuple[tuple[str, str], ...] = ()  # where the search path found the ledger and the tables written

    @property
    def qualified_ledger(self) -> TableName:
        """The ledger that has the marker, whatever the search path is now."""
        assert self.ledger is not None
        return replace(self.ledger, schema=self.ledger.schema or dict(self.schemas).get(self.ledger.name))


@frozen
class Subject:
    """Which import wrote which table, and what an undo must know about how it wrote."""

    name: str
    table: TableName
    version_column: str | None = None
    touch_column: str | None = None
    timezone: str | None = None
    written_columns: tuple[str, ...] = ()
    cascaded: bool = False
    files: tuple[tuple[int, str], ...] = ()  # each file of the feed, with its first row
    by_lines: bool = False  # its import counts lines of ImpEx, of which several may make one change
    counted_in: str | None = None  # for ImpEx, the table of the type, whose result counts its links too
    has_periods: bool = False  # its import keeps a history, so the last column of a key is a period's start
    prunes: bool = False  # its rows are not the feed's, but those that the feed lacks
    feed: str | None = None  # for an append in parts, a digest of the feed whose rows it numbers
    series: int | None = None  # shared by the change sets into which `commit_every` has cut one write
    memory_limit: int | None = None  # in bytes

    def cascading(self, cascaded: bool) -> "Subject":
        return replace(self, cascaded=cascaded)


@frozen
class ChangeSet:
    folder: Path
    origin: Origin
    subject: Subject
    parts: tuple[Part, ...]
    verified: set[Part] = field(default_factory=set, compare=False, repr=False)

    @classmethod
    def open(cls, folder: Path) -> "ChangeSet":
        with _storing(folder):
            content = (folder / _MANIFEST).read_bytes()
        try:
            manifest = json.loads(content)
            if manifest["format"] > FORMAT:
                raise StorageError(
                    f"The change set in {folder} has format {manifest['format']}, and this Inlade knows "
                    f"up to {FORMAT}. Upgrade Inlade."
                )
            if manifest["format"] != 1 and not matches_checksum(manifest):
                raise _damaged(folder, f"{_MANIFEST} does not match its checksum")
            origin = from_stored(Origin, manifest["origin"])
            subject = from_stored(Subject, manifest["subject"])
            return cls(folder, origin, subject, tuple(from_stored(Part, part) for part in manifest["parts"]))
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(folder, f"{_MANIFEST} cannot be read") from error

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / _MANIFEST).exists()

    @classmethod
    def all_in(cls, folder: Path) -> list["ChangeSet"]:
        """Open the change sets of a run, in the order in which they were begun."""
        return [cls.open(manifest.parent) for manifest in sorted(folder.glob(f"**/{_MANIFEST}"))]

    @classmethod
    def all_verified_in(cls, folder: Path) -> list["ChangeSet"]:
        """Like `all_in`, but raises `DamagedFileError` unless all that was committed is there and intact."""
        for confirmation in sorted(folder.glob(f"**/{_COMMITTED}")):
            confirmed = confirmation.parent
            with _storing(confirmed):
                neighbours = confirmation.read_text(encoding="ascii", errors="replace").split()
            for expected in (confirmed, *(confirmed.parent / name for name in neighbours)):
                if not cls.is_in(expected):
                    raise _damaged(expected, f"{_MANIFEST} is missing")
        change_sets = cls.all_in(folder)
        for change_set in change_sets:
            for part in change_set.parts:
                change_set.verify(part)
        return change_sets

    def verify(self, part: Part) -> None:
        if part in self.verified:
            return
        path = self.folder / part.file
        with _storing(self.folder):
            if not path.exists():
                raise _damaged(self.folder, f"{part.file} is missing")
            if part.checksum is None and not _is_readable(path, part):
                raise _damaged(self.folder, f"{part.file} cannot be read")
            if part.checksum is not None and part.checksum != _file_checksum(path):
                raise _damaged(self.folder, f"{part.file} does not match its checksum")
        self.verified.add(part)

    @property
    def is_confirmed(self) -> bool:
        """Whether COMMIT was seen to succeed. If not, only the ledger knows."""
        return (self.folder / _COMMITTED).exists()

    def batches(self, part: Part, rows: int = _GROUP_ROWS) -> Iterator[pa.RecordBatch]:
        with self.opened(part) as file:
            for group in range(file.num_row_groups):  # whose size is bounded, unlike that of so many rows
                yield from file.iter_batches(rows, [group], use_threads=False)

    def changes(self, part: Part, batch_rows: int = 1000) -> Iterator[Change]:
        for batch in self.batches(part, batch_rows):
            yield from self.changes_in(part, batch)

    def changes_in(self, part: Part, rows: pa.RecordBatch | pa.Table) -> Iterator[Change]:
        starts, present = [start for start, _ in self.subject.files], set(rows.column_names)
        befores = {name: column for name in part.columns if (column := part.before(name)) in present}
        afters = {name: column for name in part.columns if (column := part.after(name)) in present}
        is_update = part.action is Action.UPDATE
        for row in rows.to_pylist():
            from_feed = row["line"] is not None and starts
            file = self.subject.files[bisect_right(starts, row["row"]) - 1][1] if from_feed else None
            before = {name: row[column] for name, column in befores.items()}
            after = {name: row[column] for name, column in afters.items()}
            values = after or before
            shown = [name for name in values if not is_update or before[name] != after[name]]
            yield Change(
                action=str(part.action),
                key={name: display_value(values.get(name)) for name in part.key or part.identity},
                before={name: display_value(before[name]) for name in shown if before},
                after={name: display_value(after[name]) for name in shown if after},
                file=file,
                line=row["line"],
            )

    @contextmanager
    def opened(self, part: Part) -> Iterator[pq.ParquetFile]:
        self.verify(part)
        with _storing(self.folder), pq.ParquetFile(self.folder / part.file, pre_buffer=False) as file:
            yield file

    def as_dry_run_writes(self) -> list[DryRunWrite]:
        """Describe the parts, so that later imports of a dry run can see them as if they were written."""
        parts = []
        for part in self.parts:
            names = {
                name: (part.before if part.action is Action.DELETE else part.after)(name)
                for name in part.columns
            }
            identity = () if part.action is Action.INSERT else part.identity
            parts.append(
                DryRunWrite(self.subject.table, part.action, self.folder / part.file, names, identity)
            )
        return parts


def rejoined(change_sets: Iterable[ChangeSet]) -> Iterator[ChangeSet]:
    """Join the change sets that are parts of one write, as an undo takes many rows faster than a few."""

    def write_of(change_set: ChangeSet) -> object:
        subject = change_set.subject
        return change_set.folder if subject.series is None else (change_set.folder.parent, subject)

    for _, series in groupby(change_sets, write_of):
        while members := list(islice(series, _JOINED_AT_MOST)):
            first = members[0]
            if first.subject.series is None:
                yield first
                continue
            parts = tuple(
                replace(part, file=f"{member.folder.name}/{part.file}")
                for member in members
                for part in member.parts
            )
            yield ChangeSet(first.folder.parent, first.origin, replace(first.subject, series=None), parts)


def confirm(change_sets: Sequence[ChangeSet]) -> None:
    """Record that their transaction has committed. Each names its neighbours, so a lost one is noticed."""
    names = [change_set.folder.name for change_set in change_sets]
    for place, change_set in enumerate(change_sets):
        neighbours = [*names[max(0, place - 1) : place], *names[place + 1 : place + 2]]
        with suppress(OSError):
            (change_set.folder / _COMMITTED).write_text(" ".join(neighbours), encoding="ascii")


@dataclass
class _OpenPart:
    name: str
    writer: pq.ParquetWriter
    rows: int = 0
    buffered: list[pa.Table] = field(default_factory=list)
    _thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    _writing: Future[None] | None = None

    def flush(self) -> None:
        """Write the buffer in the background, so that the database need not wait for its next chunk."""
        if self._writing:
            self._writing.result()
        self._writing = None
        if self.buffered:
            self._writing = self._thread.submit(self.writer.write_table, pa.concat_tables(self.buffered))
            self.buffered.clear()

    def finish(self) -> None:
        if self._writing:
            self._writing.result()
        if self.buffered:
            self.writer.write_table(pa.concat_tables(self.buffered))
        self.close()

    def close(self) -> None:
        self._thread.shutdown()
        self.writer.close()
        if self._writing:
            self._writing.result()


class ChangeSetWriter:
    """Writes one change set, which is complete and safe on disk once `finish` returns."""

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
            opened.buffered.append(rows)
            size = sum(table.nbytes for table in opened.buffered)
            if len(opened.buffered) >= _GROUP_TABLES or len(rows) >= _GROUP_ROWS or size >= _GROUP_BYTES:
                opened.flush()

    def finish(self, depth: int = 2) -> ChangeSet:
        """`depth` says how many of the folders above its own may have entries that are not yet on disk."""
        parts = []
        with _storing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            for part, opened in self._parts.items():
                opened.finish()
                path = self.folder / opened.name
                parts.append(replace(part, file=opened.name, rows=opened.rows, checksum=_file_checksum(path)))
            manifest = {
                "format": FORMAT,
                "origin": asdict(self.origin),
                "subject": asdict(self.subject),
                "parts": [asdict(part) for part in parts],
            }
            files = [self.folder / part.file for part in parts]
            with atomic_write(self.folder / _MANIFEST, [*files, *self.folder.parents[:depth]]) as file:
                file.write(json.dumps(with_checksum(manifest), indent=1).encode())
            sync(self.folder)
        return ChangeSet(self.folder, self.origin, self.subject, tuple(parts), verified=set(parts))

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


def _damaged(folder: Path, fault: str) -> DamagedFileError:
    return DamagedFileError(
        f"The change set in {folder} is damaged: {fault}. Restore that folder from a backup, if you have one."
    )


def _is_readable(path: Path, part: Part) -> bool:
    """Read the whole file, which is the only check for a part of format 1, as that has no checksum."""
    sides = {Action.INSERT: [part.after], Action.DELETE: [part.before]}.get(
        part.action, [part.before, part.after]
    )
    names = {"row", "line", *(side(name) for side in sides for name in part.columns)}
    rows = 0
    with path.open("rb") as stream:
        try:
            for batch in pq.ParquetFile(stream).iter_batches(_GROUP_ROWS, use_threads=False):
                batch.validate(full=True)
                rows += len(batch) if set(batch.column_names) == names else 0
        except (pa.ArrowException, OSError, ValueError):
            return False
    return rows == part.rows


def with_checksum(document: Mapping[str, Any]) -> dict[str, Any]:
    return {**document, CHECKSUM: _document_checksum(document)}


def matches_checksum(document: Mapping[str, Any]) -> bool:
    return document.get(CHECKSUM) == _document_checksum(document)


def _document_checksum(document: Mapping[str, Any]) -> str:
    content = {name: value for name, value in document.items() if name != CHECKSUM}
    return f"crc32:{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def _file_checksum(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            crc = zlib.crc32(block, crc)
        return f"crc32:{crc:08x}:{file.tell()}"
