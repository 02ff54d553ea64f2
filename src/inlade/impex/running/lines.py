"""The rows of all files as one numbered sequence, and how that is cut into windows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby, repeat

from inlade.impex.compiling.compiler import Compiler
from inlade.impex.compiling.statements import Given, Statement
from inlade.impex.faults import LineError
from inlade.impex.language.lines import PlainRow
from inlade.impex.language.syntax import Block, Row
from inlade.impex.working.rows import Rows

# A window holds the files that its lines read, so such a line counts as this many.
_WEIGHT_OF_READING = 200


@dataclass(slots=True, eq=False)
class Line:
    serial: int
    block: Block
    row: Row
    statement: Statement


@dataclass(frozen=True)
class Stray:
    """A row whose first cell names a subtype that its header cannot run for."""

    serial: int
    block: Block
    row: Row
    error: LineError


def subtype_of(row: Row) -> str:
    return "" if isinstance(row, PlainRow) else row.cells[0]


def number_lines(blocks: Sequence[Block], compiler: Compiler) -> tuple[list[Line], list[Stray]]:
    lines: list[Line] = []
    strays: list[Stray] = []
    serial = 0
    for block in blocks:
        for subtype, group in groupby(block.rows, subtype_of):
            found, rows = compiler.statement(block, subtype), list(group)
            if isinstance(found, Statement):
                lines += map(Line, count(serial), repeat(block), rows, repeat(found))
            else:
                strays += map(
                    Stray, count(serial), repeat(block), rows, repeat(LineError(str(found), None, subtype))
                )
            serial += len(rows)
    return lines, strays


def windows(lines: Sequence[Line], size: int) -> Iterator[Sequence[Line]]:
    """A trigger may change any table, so the lines of another table wait until it has fired."""
    start, weight = 0, 0
    statement, own = None, 1
    triggered: Rows | None = None
    for position, line in enumerate(lines):
        is_cut = weight >= size
        if line.statement is not statement:
            statement = line.statement
            own = _WEIGHT_OF_READING if statement.reads_files else 1
            is_cut = is_cut or (triggered is not None and triggered is not statement.rows)
            triggered = statement.rows if statement.rows.table.has_triggers else None
        if is_cut:
            yield lines[start:position]
            start, weight = position, 0
        weight += own
    if start < len(lines):
        yield lines[start:]


def prepare(lines: Sequence[Line]) -> list[Given | LineError]:
    """All lines of one statement are read together, wherever they stand."""
    rows: dict[Statement, list[Row]] = defaultdict(list)
    for line in lines:
        rows[line.statement].append(line.row)
    prepared = {statement: iter(statement.prepare(own)) for statement, own in rows.items()}
    return [next(prepared[line.statement]) for line in lines]
