"""Measures a load for the guards: its columns, what it clears, its files' contents and the table's size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa

from inlade.changes.pending import ACTION, Action, PendingChanges, new
from inlade.lake.staged import StagedVersion
from inlade.loading.feeds import Delivery
from inlade.loading.guards.baseline import AppendedFile, Columns
from inlade.loading.guards.rules import FEW
from inlade.loading.repeated_rows import DIGESTS, digest_rows
from inlade.mapping.binding import Binding, Input, Value, walk
from inlade.mapping.casts import Spelling
from inlade.mapping.equality import is_keep
from inlade.mapping.expressions import referenced_columns
from inlade.mapping.mapped import MAPPED
from inlade.mapping.names import loose
from inlade.mapping.snapshots import Snapshots, old
from inlade.mapping.workspace import Workspace
from inlade.model.currencies import MIXED
from inlade.model.feeds import CELLS, ROW, Layout
from inlade.model.tables import Kind, Table
from inlade.targets.protocol import Target

_COUNTED_EACH_TIME = 100_000  # rows
_DIGEST_BITS = 40


def columns_of(binding: Binding, oldest: Layout, newest: Layout) -> Columns | None:
    """Describe how the feed fills the table, from the layouts of its oldest and newest delivered versions.

    Returns None if a record may lack any field, as in JSON.
    """
    if newest.is_sparse or not newest.columns:
        return None
    first, last = (set(map(loose, layout.columns)) for layout in (oldest, newest))
    sources = {
        assignment.column.name: _headers(assignment.value, binding.layout)
        for assignment in binding.assignments
    }
    filled = {name: headers for name, headers in sources.items() if last.issuperset(map(loose, headers))}
    ignored = {loose(name) for name, rule in binding.definition.columns.items() if rule.ignored}
    used = {loose(header) for headers in filled.values() for header in headers}
    return Columns(
        headers=newest.columns,
        unused=tuple(header for header in newest.columns if loose(header) not in used),
        filled=filled,
        writable=frozenset(
            column.name for column in binding.table.columns if loose(column.name) not in ignored
        ),
        late=tuple(name for name, headers in filled.items() if not first.issuperset(map(loose, headers))),
    )


def cleared_by_updates(workspace: Workspace, binding: Binding, changes: PendingChanges) -> dict[str, int]:
    updates = f"{changes.name} where {ACTION} = '{Action.UPDATE}'"
    if workspace.count(f"(from {updates} limit {FEW + 1})") <= FEW:
        return {}
    table = binding.table
    return {
        binding.label(name): workspace.count(
            f"{updates} and {old(table, name)} <> '' and not {is_keep(new(table, name))}"
        )
        for name in _empty_columns(workspace, binding)
        if name in changes.written and name in changes.fetched
    }


def cleared_by_replacing(workspace: Workspace, snapshots: Snapshots, binding: Binding) -> dict[str, int]:
    table, empty = binding.table, list(_empty_columns(workspace, binding))
    # An empty cell may stand for the column's default, which the stored rows then hold too.
    if not (empty := [name for name in empty if not table.column(name).has_default]):
        return {}
    stored = snapshots.fetch(table, empty, [], "").name
    cleared = {
        binding.label(name): workspace.count(f"{stored} where {old(table, name)} <> ''") for name in empty
    }
    workspace.drop(stored)
    return cleared


def rows_before_increment(target: Target, table: Table, left: int | None) -> int:
    """Count the table's rows. To save time, a large table is counted only if it seems to have shrunk."""
    counted = target.count_rows(table, _COUNTED_EACH_TIME)
    if counted < _COUNTED_EACH_TIME:
        return counted
    seems_whole = left is not None and target.estimate_rows(table) * 4 >= left * 3
    return max(counted, left or 0) if seems_whole else target.count_rows(table, None)


def appended_files(workspace: Workspace, delivery: Delivery) -> Iterator[AppendedFile]:
    """Yield each file with a digest of its rows, which ignores their order, its name and its packing."""
    for version, origin in zip(delivery.versions, delivery.origins, strict=True):
        if not version.rows:
            continue
        starts = version.file_starts(origin) or ((0, origin[0] if origin else version.name),)
        workspace.load("file_starts", [pa.table({"start": pa.array([row for row, _ in starts], pa.int64())})])
        _digest_content(workspace, version)
        names = dict(starts)
        for start, rows, total in workspace.run(
            f"""
            select start, count(*), sum((digest % {2**_DIGEST_BITS})::bigint)
            from {DIGESTS} asof join file_starts on {ROW} >= start
            group by start order by start
            """
        ):
            yield AppendedFile(names[start], rows, _hex(total), names[start] in delivery.seen_files)


def content_of(workspace: Workspace, rows: int) -> tuple[int, str]:
    """Return the count and digest of the first rows of the version that `appended_files` read last."""
    [(count, total)] = workspace.run(
        f"select count(*), sum((digest % {2**_DIGEST_BITS})::bigint) from {DIGESTS} where {ROW} < {rows}"
    )
    return count, _hex(total or 0)


def rows_digest(workspace: Workspace, delivery: Delivery) -> str:
    """Return a digest of all delivered rows, which is the same however they are divided among versions."""
    total = 0
    for version in (version for version in delivery.versions if version.rows):
        _digest_content(workspace, version)
        total += int(content_of(workspace, version.rows)[1], 16)
    return _hex(total)


def exported_rows(file: Path, suffix: str) -> int:
    """Count the rows of an earlier export, or return 0 if it cannot be read."""
    import pyarrow.csv
    import pyarrow.parquet as pq

    try:
        if suffix == ".xlsx":
            from python_calamine import CalamineError, CalamineWorkbook

            with suppress(CalamineError), file.open("rb") as opened:
                return max(0, CalamineWorkbook.from_filelike(opened).get_sheet_by_index(0).height - 1)
            return 0
        if suffix == ".parquet":
            return int(pq.read_metadata(file).num_rows)
        delimiter = "\t" if suffix == ".tsv" else ","
        parsing = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
        no_columns = pyarrow.csv.ConvertOptions(include_columns=[""], include_missing_columns=True)
        batches = pyarrow.csv.open_csv(file, parse_options=parsing, convert_options=no_columns)
        with closing(batches):
            return sum(map(len, batches))
    except (OSError, ImportError, pa.ArrowInvalid):
        return 0


def _digest_content(workspace: Workspace, version: StagedVersion) -> None:
    digest_rows(workspace, [version], [*sorted(version.layout.columns, key=loose), CELLS])


def _hex(total: int) -> str:
    return f"{total % 2**_DIGEST_BITS:0{_DIGEST_BITS // 4}x}"


def _inputs(value: Value) -> Sequence[Input]:
    return [part for part in walk(value) if isinstance(part, Input)]


def _headers(value: Value, layout: Layout) -> tuple[str, ...]:
    headers = [part.rule.source for part in _inputs(value)]
    for sql in filter(None, (part.rule.sql for part in _inputs(value))):
        headers += referenced_columns(sql, layout.columns).values()
    return tuple(dict.fromkeys(filter(None, headers)))


def _empty_columns(workspace: Workspace, binding: Binding) -> Iterator[str]:
    for assignment in binding.assignments:
        slots = [part.slot for part in _inputs(assignment.value) if part.rule.source]
        is_filled = " or ".join(f"({slot} <> '' and not {is_keep(slot)})" for slot in slots)
        if slots and not workspace.count(f"(from {MAPPED} where {is_filled} limit 1)"):
            yield assignment.column.name


def currencies_of(spellings: Mapping[Input, Spelling]) -> tuple[dict[str, str], dict[str, str]]:
    """Return, by header, the currencies that were found in the cells, and those that are stated."""
    found, stated = {}, {}
    for value, whole in spellings.items():
        for header, spelling in whole.by_header or [(value.rule.source or "", whole)]:
            if (
                header
                and spelling.currency
                and value.column.type.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
            ):
                stated[header] = spelling.currency
            elif spelling.found_currency and spelling.found_currency != MIXED:
                found[header] = spelling.found_currency
    return found, stated
