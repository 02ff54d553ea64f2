"""Describes an import bound to a table and a feed: which value goes where, with every name resolved."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto

from inlade.errors import UsageError
from inlade.mapping.stamps import StampOrigin
from inlade.model.definitions import ColumnRule, Empty, IfUnknown, ImportDefinition, NodePart, PathRule
from inlade.model.feeds import Layout
from inlade.model.frozen import frozen
from inlade.model.tables import Column, KeyEquality, Table


@frozen(eq=False)
class Input:
    """A cell, constant or expression of the feed, cast to one column's type."""

    slot: str  # its column in the workspace
    label: str  # how a reject names it
    rule: ColumnRule  # with `source` spelt as the feed spells it
    table: Table
    column: Column
    empty: Empty


@frozen
class Criterion:
    column: Column  # of the parent
    value: "Value"
    equality: KeyEquality
    # False for a constant, a nested look-up or a shared column. A row whose essential values are all
    # empty refers to no parent.
    essential: bool


@frozen
class Tree:
    """The self-reference that a look-up follows along a path."""

    rule: PathRule
    name: Column  # holds one segment of a path
    parent: Column
    id: Column  # what `parent` refers to
    shared: tuple[str, ...]  # the other columns of that foreign key, such as a tenant's id
    root: str | None  # what `parent` holds in the top rows
    fill: Mapping[str, NodePart]


@frozen(eq=False)
class Lookup:
    slot: str
    label: str
    parent: Table
    returns: Column
    by: tuple[Criterion, ...]
    if_unknown: IfUnknown
    on_create: "Mapping[str, Value]"
    tree: Tree | None = None  # with one, the only essential value of `by` is a path

    @property
    def raw(self) -> "Value | None":
        """The feed's own value, where it holds the parent's id and the look-up only checks it."""
        ids = (part.value for part in self.by if part.column == self.returns)
        return None if self.tree else next(ids, None)


@frozen(eq=False)
class SequenceValue:
    """A number from a sequence, drawn when the row is inserted."""

    slot: str
    label: str
    sequence: str


Value = Input | Lookup | SequenceValue


@frozen
class Assignment:
    column: Column
    value: Value
    insert_only: bool


@frozen
class KeyPart:
    column: Column
    value: Value
    equality: KeyEquality


@frozen
class CurrentFlag:
    """The column that marks a key's open row, with its two values."""

    column: Column
    true: str
    false: str


@frozen
class Period:
    """The columns in which a table with `history` keeps when each row is valid."""

    start: Column
    end: Column
    open: str | None  # what `end` gets in an open row. A stored NULL always means open.
    current: CurrentFlag | None = None

    @property
    def names(self) -> tuple[str, str]:
        return self.start.name, self.end.name

    @property
    def columns(self) -> tuple[str, ...]:
        """All the columns that `history` keeps."""
        return (*self.names, self.current.column.name) if self.current else self.names


class PruneRecord(Enum):
    """Whether the workspace can tell which rows the import's own soft pruning has hidden."""

    KNOWN = auto()
    LOST = auto()


@frozen
class Binding:
    definition: ImportDefinition
    table: Table
    layout: Layout
    assignments: tuple[Assignment, ...]
    key: tuple[KeyPart, ...]
    key_is_unique: bool  # an index ensures that no two stored rows match one key
    scope: tuple[tuple[Column, Value], ...]  # the column values that limit pruning
    version: Column | None
    touch: Column | None
    newer: Column | None
    unknown_headers: tuple[str, ...]
    warnings: tuple[str, ...]
    used_headers: frozenset[str] = frozenset()  # by the columns' rules
    referenced: tuple[str, ...] = ()  # the columns that the import's children refer to
    boundaries: tuple[int, ...] = ()  # the first ROW of each staged version after the first
    files: tuple[tuple[int, str], ...] = ()  # the first ROW and the name of each file of the feed
    totals: tuple[tuple[str, ...], ...] = ()  # the cells of each row that was skipped as totals
    record: PruneRecord | None = None  # if None, every row with the soft-pruning values counts as pruned
    period: Period | None = None
    stamp_origin: StampOrigin | None = None  # of the table, if the feed is an export
    spared: tuple[str, ...] = ()  # the columns that have a flag in `diff.SPARED`

    @property
    def key_columns(self) -> tuple[str, ...]:
        return tuple(part.column.name for part in self.key)

    @property
    def link(self) -> list[Input]:
        """For a child, the values by which it refers to its parent."""
        return [value for value in self.inputs if value.rule.parent_column]

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns by which a written row can be found again."""
        return self.table.primary_key or self.row_key

    @property
    def row_key(self) -> tuple[str, ...]:
        """The key and, under `history`, the start that tells its rows apart."""
        return (*self.key_columns, self.period.start.name) if self.period else self.key_columns

    @property
    def values(self) -> list[Value]:
        """Every value once, ordered so that each comes after the values that it needs."""
        roots = [assignment.value for assignment in self.assignments] + [value for _, value in self.scope]
        return list(dict.fromkeys(value for root in roots for value in walk(root)))

    @property
    def inputs(self) -> list[Input]:
        return [value for value in self.values if isinstance(value, Input)]

    @property
    def input_names(self) -> dict[Input, str]:
        """The inputs that give the columns' values, by names that hold in any feed: `warehouse_id(code)`."""
        names: dict[Input, str] = {}

        def name(value: Value, path: str) -> None:
            if isinstance(value, Input):
                names.setdefault(value, path)
            for part in value.by if isinstance(value, Lookup) else ():
                name(part.value, f"{path}({part.column.name})")

        for assignment in sorted(self.assignments, key=lambda part: isinstance(part.value, Lookup)):
            name(assignment.value, assignment.column.name)
        return names

    @property
    def takes_rows_without_id(self) -> bool:
        """Whether an empty key asks for a new row, as where someone adds one to an export that has ids."""
        is_by_id = len(self.key) == 1 and self.key[0].column.generated_id
        return bool(self.stamp_origin) and is_by_id and self.definition.mode.inserts

    @property
    def lookups(self) -> list[Lookup]:
        """The look-ups, with self-references last: their parents may be rows that other look-ups complete."""
        lookups = [value for value in self.values if isinstance(value, Lookup)]
        return sorted(lookups, key=lambda lookup: any(map(self.is_self_reference, walk(lookup))))

    def version_of(self, row: str) -> str:
        """Return SQL for the index, from 0, of the staged version that holds the row with this number."""
        return f"len(list_filter({list(self.boundaries)}::bigint[], lambda start: start <= {row}))"

    def is_self_reference(self, value: Value) -> bool:
        return isinstance(value, Lookup) and value.parent.name == self.table.name

    def assignment(self, column_name: str) -> Assignment | None:
        return next(
            (assignment for assignment in self.assignments if assignment.column.name == column_name), None
        )

    def label(self, column_name: str) -> str:
        """Return the name that a reject gives a column: the feed's header, if it has one."""
        assignment = self.assignment(column_name)
        return assignment.value.label if assignment else column_name


def walk(value: Value) -> Iterator[Value]:
    """Yield the values that a value needs, and then the value itself."""
    if isinstance(value, Lookup):
        for inner in (*(part.value for part in value.by), *value.on_create.values()):
            yield from walk(inner)
    yield value


@frozen
class Mistake:
    keys: tuple[str, ...]  # its path below the import in a project file
    message: str


class Mistakes:
    """Collects the mistakes in an import's definition or, unless `collecting`, raises the first."""

    def __init__(self, collecting: bool = False) -> None:
        self.collecting = collecting
        self.found: list[Mistake] = []
        self._keys: tuple[str, ...] = ()

    @contextmanager
    def at(self, *keys: str) -> Iterator[None]:
        """Record a mistake in the block under these keys, which extend those of the enclosing block."""
        outer = self._keys
        self._keys = (*outer, *keys)
        try:
            yield
        except UsageError as error:
            if not self.collecting:
                raise
            self.found.append(Mistake(self._keys, str(error)))
        finally:
            self._keys = outer

    def add(self, message: str, *keys: str) -> None:
        with self.at(*keys):
            raise UsageError(message)
