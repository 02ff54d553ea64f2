"""Checks ImpEx files against the tables, runs them in one transaction, and keeps their change sets."""

import hashlib
import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from inlade.changes.change_set import Subject
from inlade.errors import GuardError, UsageError, counted
from inlade.impex.binding import Binding
from inlade.impex.compiler.headers import Compiler
from inlade.impex.compiler.schema import Schema
from inlade.impex.compiler.statements import Statement
from inlade.impex.errors import HeaderError
from inlade.impex.interpreter.passes import WINDOW_LINES, Passes, Results
from inlade.impex.interpreter.rejects import Rejected, commonest_reasons, write_impex, write_reasons
from inlade.impex.interpreter.window import Line, number_lines, subtype_of
from inlade.impex.parser.syntax import Block, ImpexFile, Mode, Need, blocks_of
from inlade.impex.working_set.rows import Rows
from inlade.impex.working_set.tables import WorkingSet
from inlade.loading.context import Database, RunContext
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.loading.write.send_batch import Written
from inlade.messages import PASS, Interface, advice, joined, lines_of, spell
from inlade.model.feeds import ROW
from inlade.model.tables import Table

logger = logging.getLogger("inlade.impex")

_SKIPPABLE = (Need.SCRIPT, Need.USER_RIGHTS, Need.PROCESSOR)
_MOST_SHOWN = 20


class Script:
    """ImpEx files as one piece of work. Errors that show without running a line raise `UsageError` here."""

    def __init__(
        self,
        files: Sequence[ImpexFile],
        binding: Binding,
        database: Database,
        skip_scripts: bool = False,
        window_lines: int = WINDOW_LINES,
        interface: Interface = Interface.FLAGS,
    ) -> None:
        _refuse(list(_unreadable(files, skip_scripts)))
        self._files = files
        self._blocks = [block for block in blocks_of(files) if block.rows]
        self._binding = binding
        self._database = database
        self._window_lines = window_lines
        self._interface = interface
        self._has_logged = False
        self._check_against_tables()

    def _check_against_tables(self) -> None:
        catalog, working = self._database.catalog, WorkingSet(None)
        self._revision = catalog.revision
        compiler = Compiler(Schema(catalog, self._binding), working)
        _refuse(list(self._header_errors(compiler)))
        statements = compiler.statements
        removed = {rows for statement in statements if statement.remover for rows in statement.remover.tables}
        self.tables = list({statement.rows: statement.rows.table for statement in statements}.values())
        self.written = [rows.table for rows in working.tables if rows.written or rows in removed]
        self.read = [rows.table for rows in working.tables if not rows.written and rows not in removed]
        self._could_double = {
            statement.rows.table.name for statement in statements if _could_double(statement)
        }

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self._files]

    @property
    def only_inserts(self) -> bool:
        return all(block.header.mode is Mode.INSERT for block in self._blocks)

    def digest(self) -> str:
        """Return a hash of the headers and rows."""
        digest = hashlib.sha256()
        for block in self._blocks:
            digest.update(ascii((block.header.text, [row.cells for row in block.rows])).encode())
        return digest.hexdigest()

    def lock(self, transaction: Transaction) -> None:
        """Lock the written tables in the order of their names, so that two runs cannot deadlock."""
        if self._revision != self._database.catalog.revision:
            self._check_against_tables()
        for name in sorted((table.name for table in self.written), key=str):
            transaction.lock(self._database.catalog.table(name), block_writers=name in self._could_double)

    def write(
        self, transaction: Transaction, tally_of: Callable[[Table], Tally], rejects_file: Path | None = None
    ) -> None:
        """Make one attempt, up to but not including COMMIT. Files without rows only log a warning."""
        self._log()
        warnings = list(self._warnings())
        texts = _shortened([text for _, text in warnings], "warnings")
        if not self.tables:
            for warning in [*texts, "The files hold no rows."]:
                logger.warning("%s", warning)
            return
        run, first, working = transaction.run, tally_of(self.tables[0]), WorkingSet(transaction)
        with first.timing("waiting"):
            self.lock(transaction)
        schema = Schema(self._database.catalog, self._binding)

        def tally_for(block: Block | None) -> Tally:
            item = schema.get(block.header.type) if block else None
            is_counted = item and any(item.table.name == table.name for table in self.tables)
            return tally_of(item.table) if item and is_counted else first

        for (block, _), text in zip(warnings, texts, strict=False):
            tally_for(block).warn(text)
        compiler = Compiler(schema, working)
        lines, bad_rows = number_lines(self._blocks, compiler)
        record = _recorder(transaction, lines, tally_of, self._binding.timezone)
        on_lines = run.counter(first.name, "writing", len(lines))
        with first.timing("writing"):
            passes = Passes(working, compiler.labels, record, on_lines, self._window_lines)
            results = passes.run(lines)
        rejected = _count(lines, results, [(bad, tally_for(bad.block)) for bad in bad_rows], tally_of)
        for line, _ in rejected:
            line.error.args = (spell(str(line.error), self._interface),)
        _report(run, rejected, compiler, rejects_file)
        if len(rejected) == len(lines) + len(bad_rows):
            raise GuardError(f"Every line was rejected, so nothing was written. {rejected[0][0]}")

    def _header_errors(self, compiler: Compiler) -> Iterator[str]:
        """Yield the errors of headers.

        A bad subtype only rejects its rows, unless the block has no others.
        """
        reported: set[str] = set()
        for block in self._blocks:
            compiled = {
                subtype: compiler.statement(block, subtype)
                for subtype in dict.fromkeys(map(subtype_of, block.rows))
            }
            faults = [result for result in compiled.values() if isinstance(result, HeaderError)]
            if isinstance(compiled.get(""), HeaderError) or len(faults) == len(compiled):
                new = [
                    message for fault in faults for message in lines_of(str(fault)) if message not in reported
                ]
                reported.update(new)
                yield from (f"{_at(block.path, block.line)}: " + message for message in dict.fromkeys(new))

    def _warnings(self) -> Iterator[tuple[Block | None, str]]:
        """Yield each warning with the block that it is in, or else with the first block of its file."""
        for file in self._files:
            skipped = [(note, "Skipped. ") for note in file.unsupported if note.need in _SKIPPABLE]
            blocks = [block for block in file.blocks if block.rows]
            for note, opening in [*skipped, *((note, "") for note in file.warnings)]:
                place = max(bisect_right(blocks, note.line, key=lambda block: block.line) - 1, 0)
                text = f"{_at(file.path, note.line)}: {opening}{note.message}"
                yield blocks[place] if blocks else None, text

    def _log(self) -> None:
        for file in () if self._has_logged else self._files:
            for entry in file.logged:
                level = min(entry.level, logging.WARNING)
                logger.log(level, "%s: %s", _at(file.path, entry.line), entry.message)
        self._has_logged = True


def _recorder(
    transaction: Transaction, lines: Sequence[Line], tally_of: Callable[[Table], Tally], timezone: str | None
) -> Callable[[Rows, Written], None]:
    """Return the function that keeps each bulk write as a change set, for `show` and `undo`."""
    files = tuple((next(group).serial, path) for path, group in groupby(lines, lambda line: line.block.path))

    def record(rows: Rows, written: Written) -> None:
        # Links and translations are counted with the type of the first line that wrote them.
        serial = written.origins[ROW][0].as_py()
        first = lines[bisect_left(lines, serial, key=lambda line: line.serial)]
        tally = tally_of(first.statement.rows.table)
        subject = Subject(
            tally.name,
            rows.table.name,
            timezone=timezone,
            written_columns=tuple(rows.columns[place].name for place in sorted(rows.written)),
            files=files,
            by_lines=True,
            counted_in=tally.table,
        )
        identity, key = (
            names if set(names) <= set(written.columns) else () for names in (rows.identity, rows.key)
        )
        with transaction.recording(subject) as recorder:
            written.record(recorder, identity, key)
        tally.add_change_sets(transaction.change_sets[-1:])

    return record


def _count(
    lines: Sequence[Line],
    results: Results,
    bad_rows: Sequence[tuple[Rejected, Tally]],
    tally_of: Callable[[Table], Tally],
) -> list[tuple[Rejected, Tally]]:
    """Fill in the tallies. Returns the rejected lines, in order."""
    read = Counter(line.statement for line in lines)
    tallies = {statement: tally_of(statement.rows.table) for statement in read}
    for statement, count in read.items():
        tallies[statement].counts["read"] += count
    for (statement, outcome), count in results.counts.items():
        tallies[statement].counts[outcome] += count
    for _, tally in bad_rows:
        tally.counts["read"] += 1
    rejected = [
        (Rejected(line.serial, line.block, line.row, error), tallies[line.statement])
        for line, error in results.rejected
    ]
    rejected += bad_rows
    for _, tally in rejected:
        tally.counts["rejected"] += 1
    for tally in {tally.table: tally for tally in tallies.values()}.values():
        tally.check_sum()
        if unmatched := [line for line in results.unmatched if tallies[line.statement] is tally]:
            many = counted(len(unmatched), "REMOVE line")
            example = min(unmatched, key=lambda line: line.serial)
            tally.warn(f"{many} matched no row, from {example.block.path}, line {example.row.line}.")
    return sorted(rejected, key=lambda pair: pair[0].serial)


def _report(
    run: RunContext, rejected: Sequence[tuple[Rejected, Tally]], compiler: Compiler, named: Path | None
) -> None:
    """Write the rejects. One ImpEx file holds all rejected lines, as they may refer to each other."""
    if not rejected:
        return
    every, tallies = [reject for reject, _ in rejected], {tally.table: tally for _, tally in rejected}
    impex = (named or run.report_path(rejected[0][1].name, "rejects")).with_suffix(".impex")
    if named and named.suffix.lower() == ".csv":
        write_reasons(named, every)
    elif named:
        impex = named
    write_impex(impex, every, compiler.labels)
    for position, tally in enumerate(tallies.values()):
        table_rejects = [reject for reject, owner in rejected if owner is tally]
        path = named or (run.report_path(tally.name, "rejects") if position else impex.with_suffix(".csv"))
        if not named:
            write_reasons(path, table_rejects)
        tally.reject_reasons = commonest_reasons(table_rejects)
        tally.rejects_file = run.run_files.address_of(path.absolute())
    if impex != named:
        address = run.run_files.address_of(impex.absolute())
        rejected[0][1].warn(f"To mend the rejected lines and run them again, use {address}")


def _could_double(statement: Statement) -> bool:
    """Whether another writer could add a row with a line's key, and no index would refuse the second."""
    rows = statement.rows
    key = {rows.columns[place].name for _, place, _ in statement.keys}
    is_unique = any(set(unique_key.columns) <= key for unique_key in rows.table.unique_keys)
    return statement.inserts and bool(key) and not is_unique


def _unreadable(files: Sequence[ImpexFile], skip_scripts: bool) -> Iterator[str]:
    for file in files:
        notes = [(note, "") for note in file.errors]
        for unsupported in file.unsupported:
            if unsupported.need is Need.PROPERTY:
                notes.append((unsupported, ""))
            elif unsupported.need in _SKIPPABLE and not skip_scripts:
                notes.append((unsupported, advice(" To run the rest without it, {} {skip_scripts}.", PASS)))
        for note, remedy in sorted(notes, key=lambda pair: pair[0].line):
            yield f"{_at(file.path, note.line)}: " + note.message + remedy


def _refuse(faults: list[str]) -> None:
    if faults:
        raise UsageError(joined([*_shortened(faults, "faults"), "Nothing was written."], "\n"))


def _shortened(messages: list[str], noun: str) -> list[str]:
    more = len(messages) - _MOST_SHOWN
    return [*messages[:_MOST_SHOWN], f"There are {more:,} more {noun}."] if more > 1 else messages


def _at(path: str, line: int) -> str:
    return f"{path}, line {line}" if line else path
