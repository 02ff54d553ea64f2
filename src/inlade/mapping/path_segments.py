"""Splits paths such as `Home > Garden > Tools` into names, each cast to the column that holds it."""

import re

import pyarrow as pa

from inlade.mapping.casts import Spelling, cast
from inlade.mapping.damaged_cells import INVISIBLE
from inlade.mapping.workspace import Workspace
from inlade.model.tables import Column, Table
from inlade.targets.protocol import Target

MOST_SEGMENTS = 32

# Marks that also occur within names, as in T-Shirts and AC/DC. They keep the spaces that they are given with.
_COMMON_IN_NAMES = re.compile(r"\w+|[-/&+.,:\u2013\u2014]")
_SCHEMA = pa.schema(
    {
        "cell": pa.string(),
        "depth": pa.int64(),
        "is_last": pa.bool_(),
        "name": pa.string(),
        "fault": pa.string(),
    }
)


def load_segments(
    workspace: Workspace,
    target: Target,
    cells: str,
    separator: str,
    table: Table,
    column: Column,
    spelling: Spelling,
) -> str:
    """Return a table of `cell`, `depth`, `is_last`, `name` and `fault`, for a query of distinct cells."""
    pattern, name = _pattern(separator), workspace.unique_name("segments")
    workspace.load(name, [_SCHEMA.empty_table()])
    for batch in workspace.batches(cells):
        rows: list[tuple[str, int, bool, str | None, str | None]] = []
        for cell in batch[0].to_pylist():
            names = _split(cell, pattern)
            if fault := _fault(names):
                rows.append((cell, 1, True, None, fault))
            else:
                rows += [
                    (cell, depth, depth == len(names), part, None) for depth, part in enumerate(names, 1)
                ]
        paths, depths, lasts, given, faults = zip(*rows, strict=True)
        texts, reasons = fitted(target, table, column, pa.array(given, pa.string()), spelling)
        explained = [
            f"segment {depth} does not fit {table.name}.{column.name} ({reason})" if reason else fault
            for depth, fault, reason in zip(depths, faults, reasons, strict=True)
        ]
        workspace.append(name, pa.table([paths, depths, lasts, texts, explained], schema=_SCHEMA))
    return name


def fitted(
    target: Target, table: Table, column: Column, cells: pa.Array, spelling: Spelling
) -> tuple[pa.Array, list[str | None]]:
    """Return texts as the column stores them, and for each the reason why it cannot, or None."""
    texts, unfit = cast(cells, column.type, spelling)
    reasons = [None] * len(cells) if unfit is None else unfit.to_pylist()
    if column.type.respelled and texts.null_count < len(texts):
        encoded = texts.dictionary_encode()
        spelt, refused = target.respell(table, column, encoded.dictionary)
        texts, refused = spelt.take(encoded.indices), refused.take(encoded.indices)
        reasons = [first or second for first, second in zip(reasons, refused.to_pylist(), strict=True)]
    return texts, reasons


def _pattern(separator: str) -> re.Pattern[str]:
    mark = separator.strip() or separator
    if not _COMMON_IN_NAMES.fullmatch(mark):
        return re.compile(re.escape(mark))
    before = r"(?<!\S)" if separator[0].isspace() else ""
    after = r"(?!\S)" if separator[-1].isspace() else ""
    return re.compile(before + re.escape(mark) + after)


def _split(cell: str, pattern: re.Pattern[str]) -> list[str]:
    """Separators at either end are dropped, as in `/Home/Garden/` and `Home > Garden > >`."""
    names = [part.strip().strip(INVISIBLE).strip() for part in pattern.split(cell)]
    filled = [place for place, name in enumerate(names) if name]
    return names[filled[0] : filled[-1] + 1] if filled else []


def _fault(names: list[str]) -> str | None:
    if not names:
        return "the path has no names"
    if len(names) > MOST_SEGMENTS:
        return f"the path has more than {MOST_SEGMENTS} segments"
    return None if all(names) else f"segment {names.index('') + 1} of the path is empty"
