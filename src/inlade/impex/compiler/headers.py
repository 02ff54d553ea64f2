"""Compiles each distinct header once."""

from collections.abc import Iterator

from inlade.impex.compiler.expressions import Expressions, Translation, equality_of
from inlade.impex.compiler.placement import Placer
from inlade.impex.compiler.references import Finder, Labels
from inlade.impex.compiler.schema import ItemType, Schema
from inlade.impex.compiler.slots import OwnColumn
from inlade.impex.compiler.statements import Cell, CompiledColumn, Remover, Statement
from inlade.impex.errors import HeaderError
from inlade.impex.parser.syntax import Block, Header, HeaderColumn, Mode
from inlade.impex.working_set.rows import Rows
from inlade.impex.working_set.tables import WorkingSet
from inlade.messages import joined
from inlade.model.tables import KeyEquality, Kind


class Compiler:
    def __init__(self, schema: Schema, working: WorkingSet) -> None:
        self.labels = Labels()
        self._schema = schema
        self._working = working
        self._statements: dict[tuple[Header, str, str, str], Statement | HeaderError] = {}
        self._compiled: dict[tuple[str, HeaderColumn, str, str], CompiledColumn | None] = {}
        self._removers: dict[Rows, Remover] = {}

    @property
    def statements(self) -> list[Statement]:
        return [statement for statement in self._statements.values() if isinstance(statement, Statement)]

    def statement(self, block: Block, subtype: str) -> Statement | HeaderError:
        header = block.header
        key = (header, subtype.lower(), block.locale, block.path if "&" in header.text else "")
        if (statement := self._statements.get(key)) is None:
            try:
                statement = self._compile(block, subtype)
            except HeaderError as error:
                statement = error.with_traceback(None)
            self._statements[key] = statement
        return statement

    def _compile(self, block: Block, subtype: str) -> Statement:
        header, schema = block.header, self._schema
        item = schema.type(subtype or header.type)
        rows = self._working.rows(item.table)
        expressions = Expressions(schema, self._working, self.labels, block.path, block.locale)
        columns = list(self._columns(header, item, expressions))
        keys, cells, repeats = self._own_cells(header, rows, columns)
        labels = [
            (column.attribute.name.lower(), column.cell)
            for column in header.columns
            if column.attribute.sigil == "&" and column.cell is not None
        ]
        if not keys and not labels and header.mode is not Mode.INSERT:
            raise HeaderError(f"{header.mode} needs a key. Give a column the modifier [unique=true].")
        if not rows.key or (keys and rows.key == rows.table.primary_key):
            rows.key = tuple(rows.columns[place].name for _, place, _ in sorted(keys.values()))
        # A row keeps its type, so a line for a subtype must see the rows of the others too.
        general = schema.get(header.type)
        sought = general if general and general.table.name == item.table.name else item
        statement = Statement(
            header=header,
            item=item,
            rows=rows,
            columns=columns,
            finder=Finder(rows, sought, sorted(keys)) if keys else None,
            keys=[keys[indexed] for indexed in sorted(keys)],
            cells=cells,
            repeats=repeats,
            slots=[
                (at, column.slot)
                for at, column in enumerate(columns)
                if not isinstance(column.slot, OwnColumn)
            ],
            labels=self.labels,
            label_cells=labels,
            path=block.path,
            remover=self._remover(rows) if header.mode is Mode.REMOVE else None,
        )
        if statement.inserts:
            self._working.constraints[rows].expect_inserts()
            if item.discriminator:
                self._working.constraints[rows].expect_writes(item.discriminator.name)
        return statement

    def _columns(self, header: Header, item: ItemType, expressions: Expressions) -> Iterator[CompiledColumn]:
        """Compile the header's columns, and report all their errors together."""
        faults = []
        for source in header.columns:
            attribute = source.attribute
            if attribute.sigil == "&" or (header.mode is Mode.REMOVE and not attribute.is_key):
                continue
            key = (item.name, source, expressions.locale, expressions.path)
            try:
                if key not in self._compiled:
                    self._compiled[key] = self._column(item, source, expressions)
            except HeaderError as error:
                faults.append(str(error))
            else:
                yield from filter(None, [self._compiled[key]])
        if faults:
            raise HeaderError(joined(dict.fromkeys(faults), "\n"))

    def _column(
        self, item: ItemType, source: HeaderColumn, expressions: Expressions
    ) -> CompiledColumn | None:
        """Return None for a column that the binding ignores."""
        attribute = source.attribute
        is_ignored = expressions.binding_of(item, attribute)[0].ignored
        translation = None if is_ignored else Translation(attribute, self._schema.binding)
        if translation is None or translation.is_ignored:
            if attribute.is_key:
                raise HeaderError(f"{attribute.name} is a part of the key, so the binding cannot ignore it.")
            return None
        slot, column = Placer(expressions, item).place(attribute)
        holds_bytes = column is not None and column.type.kind is Kind.BYTES
        compiled = CompiledColumn(source, slot, translation, holds_bytes)
        if compiled.is_key and not isinstance(slot, OwnColumn):
            raise HeaderError(
                f"{compiled.label} cannot be a key, as it is no column of the type's own table."
            )
        return compiled

    def _own_cells(
        self, header: Header, rows: Rows, columns: list[CompiledColumn]
    ) -> tuple[dict[tuple[int, KeyEquality], Cell], list[Cell], list[Cell]]:
        """Sort the columns of the type's table into keys, other cells, and repeats of an earlier column."""
        keys: dict[tuple[int, KeyEquality], Cell] = {}
        cells: list[Cell] = []
        repeats: list[Cell] = []
        seen: set[str] = set()
        inserts = header.mode in (Mode.INSERT, Mode.INSERT_UPDATE)
        for at, compiled in sorted(enumerate(columns), key=lambda pair: not pair[1].is_key):
            if not isinstance(compiled.slot, OwnColumn):
                continue
            column = rows.table.column(compiled.slot.name)
            cell = (at, rows.place(column.name), compiled.slot.reader.expression.resolve)
            if column.computed and not compiled.is_key:
                raise HeaderError(f"{rows.table.name}.{column.name} is computed, and cannot be written.")
            if (inserts or not compiled.is_key) and not column.computed:
                self._working.constraints[rows].expect_writes(column.name)
            if column.name in seen:
                repeats.append(cell)
            elif compiled.is_key:
                any_case = compiled.source.attribute.modifiers.is_on("ignorekeycase")
                keys[cell[1], equality_of(column, any_case and cell[2] is None)] = cell
            else:
                cells.append(cell)
            seen.add(column.name)
        return keys, cells, repeats

    def _remover(self, rows: Rows) -> Remover:
        if rows not in self._removers:
            self._removers[rows] = Remover(self._working, self._schema, rows)
        return self._removers[rows]
