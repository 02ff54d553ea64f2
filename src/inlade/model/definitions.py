"""Defines an import, as either the options of a load or a project file describe it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import field
from enum import StrEnum
from pathlib import Path
from typing import Any

from inlade.errors import OptionError, UsageError
from inlade.messages import Message, advice, option
from inlade.model.documents import ParentLink, RejectUnit
from inlade.model.feeds import ReadOptions
from inlade.model.frozen import frozen
from inlade.model.guards import Guard
from inlade.model.options import WholeNumber
from inlade.model.safe_text import shown
from inlade.model.tables import TableName


class Mode(StrEnum):
    UPSERT = "upsert"
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"
    APPEND = "append"
    REPLACE = "replace"

    @property
    def keyed(self) -> bool:
        return self not in (Mode.APPEND, Mode.REPLACE)

    @property
    def inserts(self) -> bool:
        return self not in (Mode.UPDATE, Mode.DELETE)

    def require_can_prune(self) -> None:
        if self not in (Mode.UPSERT, Mode.INSERT, Mode.UPDATE):
            raise OptionError("prune", f"needs the mode upsert, insert or update, not {self}.")


class Empty(StrEnum):
    NULL = "null"
    KEEP = "keep"
    BLANK = "blank"


class Duplicates(StrEnum):
    LAST = "last"
    REJECT = "reject"


class IfUnknown(StrEnum):
    REJECT = "reject"
    CREATE = "create"
    SKIP_VALUE = "skip_value"


class Overwrite(StrEnum):
    ALWAYS = "always"
    WHEN_FEED_CHANGED = "when_feed_changed"


class Filtered(StrEnum):
    """What pruning takes a row for that `where` leaves out."""

    PRESENT = "present"
    ABSENT = "absent"


class NodePart(StrEnum):
    """What a path says about one of its nodes."""

    NAME = "name"
    SLUG = "slug"
    PATH = "path"
    PATH_SLUG = "path_slug"
    DEPTH = "depth"


class NewColumns(StrEnum):
    """What to do with a header that matches no column."""

    WARN = "warn"
    IGNORE = "ignore"
    FAIL = "fail"
    ADD = "add"

    @classmethod
    def of(cls, stated: "NewColumns | None", strict: bool | None) -> "NewColumns":
        """Combine `new_columns` with `strict`, which is short for `fail`. None means not given."""
        if stated and strict is not None and strict != (stated is cls.FAIL):
            raise OptionError(
                "strict", advice("contradicts {}. Keep one of them.", option("new_columns", stated))
            )
        return cls.FAIL if strict else stated or cls.WARN


@frozen
class Limit:
    """A number of rows, or a share of them."""

    amount: float
    percent: bool = False

    @classmethod
    def parse(cls, text: str | int, name: str) -> "Limit":
        match = re.fullmatch(r"(\d{1,18})|(\d{1,3}(?:\.\d+)?) *%", str(text).strip())
        if match is None or float(match[2] or 0) > 100:
            raise OptionError(
                name, f"takes a number of rows or a share, such as 100 or 5%, not {shown(str(text))}."
            )
        return cls(int(match[1])) if match[1] else cls(float(match[2]), percent=True)

    def of(self, total: int) -> int:
        return math.floor(round(total * self.amount / 100, 6)) if self.percent else int(self.amount)

    def __str__(self) -> str:
        return f"{self.amount:g}%" if self.percent else f"{int(self.amount):,}"


@frozen
class PathRule:
    """Take a cell as names that lead down a tree, such as `Home > Garden > Tools`."""

    separator: str
    column: str | None = None  # the one of `by` that holds the names
    parent: str | None = None  # the column that refers to a row's parent
    root: str | None = None  # what that column holds in the top rows
    fill: Mapping[str, NodePart] = field(default_factory=dict)  # more columns of a created node


@frozen
class LookupRule:
    """Find a row of another table, and take one of its columns."""

    # Each column of the parent, with the value that it must equal. None names the parent's only business key.
    by: "tuple[tuple[str | None, ColumnRule], ...]"
    table: TableName | None = None  # these two come from the foreign key, where there is one
    returns: str | None = None
    ignore_case: bool = False
    on_create: "Mapping[str, ColumnRule]" = field(default_factory=dict)  # more values for a created parent
    path: PathRule | None = None


@frozen
class ColumnRule:
    """Where a column's value comes from. With no origin given, from the header that matches it."""

    source: str | None = None
    constant: str | None = None
    name_part: str | None = None  # a part of the file's name; becomes `constant` once the file is known
    sql: str | None = None
    sequence: str | None = None
    position: bool = False  # a child's place in its list, from 1
    parent_column: str | None = None  # of the stored row of a child's parent
    lookup: LookupRule | None = None
    if_unknown: IfUnknown | None = None
    ignored: bool = False  # not written, even if a header matches
    insert_only: bool = False
    default: str | None = None  # for an empty cell
    values: Mapping[str, str | None] = field(default_factory=dict)
    empty: Empty | None = None
    date_format: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    timezone: str | None = None
    rounding: bool = False
    percent: str | None = None
    currency: str | None = None
    overwrite: Overwrite | None = None

    @property
    def has_origin(self) -> bool:
        return (self.source, self.constant, self.sql, self.sequence) != (None,) * 4 or self.is_from_document

    @property
    def is_from_document(self) -> bool:
        """Whether the value comes from the row's place in its document, and not from its cells."""
        return self.position or self.parent_column is not None


@frozen
class Prune:
    """Remove the stored rows in scope whose key the feed lacks."""

    scope: Mapping[str, str | None] = field(default_factory=dict)
    within: tuple[str, ...] = ()  # only rows that share these columns with some row of the feed
    limit: Limit | None = None
    max_shrink: Limit | None = None
    allow_empty: bool = False
    filtered: Filtered = Filtered.PRESENT
    # Soft deletion: what is set instead, and what is set when the row returns.
    set: Mapping[str, str | None] = field(default_factory=dict)
    restore: Mapping[str, str | None] = field(default_factory=dict)


@frozen
class HistoryRule:
    """Keep each state of a key as a row with a period: a change ends the open row, and inserts a new one."""

    start: str
    end: str
    open: str | None = None  # what `end` holds in an open row; by default NULL, or the column's default
    current: str | None = None  # a flag that is true only in the open row

    def require_fits(self, definition: "ImportDefinition") -> None:
        if definition.mode not in (Mode.UPSERT, Mode.UPDATE):
            raise OptionError("history", f"needs the mode upsert or update, not {definition.mode}.")
        if definition.prune and definition.prune.set:
            raise OptionError("history", "cannot go with `prune.set`: pruning ends a row's period instead.")
        if definition.create:
            raise OptionError("history", "cannot go with `create`. Create the table with its period first.")


@frozen
class Split:
    """A source column whose cells are lists; each element makes a row."""

    column: str
    separator: str = ","


@frozen
class FillDown:
    """Source columns whose empty cells take the value above them."""

    columns: tuple[str, ...]
    within: tuple[str, ...] = ()  # a value is not carried past a change in these


@frozen
class Unpivot:
    """Source columns whose cells each make a row, in which they are the columns `name` and `value`."""

    columns: tuple[tuple[str, str], ...]  # each header, with what `name` holds for it
    name: str
    value: str


PARTITION_COUNT = WholeNumber(1, 256, Message("", " For many small sets, write by: {size: ROWS}."))
WRITER_COUNT = WholeNumber(1, 64)


@frozen
class Partitions:
    """How rows are split into import sets: by `key`, `sql`, `function` or `size`, or else round robin."""

    count: int | None = None  # None: as many as there are slots, up to `most`
    most: int = 10
    key: tuple[str, ...] = ()
    sql: str | None = None
    function: Callable[..., Any] | None = None
    size: int | None = None

    @staticmethod
    def parse_count(value: int | str) -> int | None:
        is_auto = str(value).lower() == "auto"
        return None if is_auto else PARTITION_COUNT.parse(value, "partitions", ", or auto")


@frozen
class Hooks:
    transform: Callable[..., Any] | None = None
    transform_batch: Callable[..., Any] | None = None
    before: Callable[..., Any] | None = None
    on_changes: Callable[..., Any] | None = None
    after: Callable[..., Any] | None = None
    on_reject: Callable[..., Any] | None = None

    @property
    def change_rows(self) -> bool:
        return bool(self.transform or self.transform_batch)


@frozen
class Mend:
    """A correction that someone has made in the console: to one cell or, without a line, to all like it."""

    header: str
    old: str
    new: str
    line: int | None = None
    file: str | None = None  # in a rejects file: the name of the file in which that line was first sent
    record: str | None = None  # the row's `_record`, as the rows of a document may share a line


DEFAULT_LEDGER = TableName("inlade_ledger")
DEFAULT_MOST_REFUSALS = 1000


@frozen
class ImportDefinition:
    name: str
    table: TableName
    read: ReadOptions = field(default_factory=ReadOptions)
    mode: Mode = Mode.UPSERT
    key: tuple[str, ...] = ()
    key_ignores_case: bool = False
    key_nulls_match: bool = False
    columns: Mapping[str, ColumnRule] = field(default_factory=dict)
    duplicates: Duplicates | None = None  # None is LAST, but stops if an empty cell would clear a value
    empty: Empty = Empty.NULL
    overwrite: Overwrite = Overwrite.ALWAYS
    new_columns: NewColumns = NewColumns.WARN
    create: bool = False
    where: str | None = None
    checks: Mapping[str, str] = field(default_factory=dict)
    fill_down: FillDown | None = None
    unpivot: Unpivot | None = None
    split: Split | None = None
    newer: str | None = None
    history: HistoryRule | None = None
    prune: Prune | None = None
    cascade: bool = False  # deletes may reach other tables
    version_column: str | None = None
    touch_column: str | None = None
    max_rejects: Limit | None = None
    max_refusals: int = DEFAULT_MOST_REFUSALS
    rejects_file: Path | None = None
    partitions: Partitions | None = None
    writers: int = 1
    commit_every: int | None = None  # changed rows
    pause: float = 0  # seconds between those commits
    bulk_fk_check: bool | None = None  # None: where it is allowed and pays
    hooks: Hooks = field(default_factory=Hooks)
    guards_off: frozenset[Guard] = frozenset()
    renamed_from: str | None = None  # the name under which its position and baseline may still be kept
    mends: tuple[Mend, ...] = ()  # of an upload
    # For documents; see `child_imports`.
    children: "tuple[ImportDefinition, ...]" = ()
    link: ParentLink | None = None
    group_by: tuple[str, ...] = ()
    reject_unit: RejectUnit = RejectUnit.DOCUMENT

    def __post_init__(self) -> None:
        if self.prune:
            self.mode.require_can_prune()
        if self.history:
            self.history.require_fits(self)
        if self.key and not self.mode.keyed:
            raise OptionError("key", f"does not go with the mode {self.mode}, which matches no rows.")
        if self.pause and not self.commit_every:
            raise OptionError(
                "pause", advice("waits between the commits of {commit_every}, which is not given.")
            )
        if self.commit_every and self.mode is Mode.REPLACE:
            raise OptionError(
                "commit_every",
                advice("does not go with {mode:replace}, which would show a half-empty table. Use {prune}."),
            )
        if self.commit_every and self.writers > 1:
            raise OptionError(
                "commit_every",
                advice("commits one part after another, and {writers} writes several at once. Choose one."),
            )

    @property
    def spares_edits(self) -> bool:
        """Whether any column is written only when the feed has changed it."""
        rules = (self.overwrite, *(rule.overwrite for rule in self.columns.values()))
        return self.mode in (Mode.UPSERT, Mode.UPDATE) and Overwrite.WHEN_FEED_CHANGED in rules

    @property
    def path(self) -> str:
        """A child's lists from the top down, as in `lines/taxes`. Empty for a top-level import."""
        return self.link.path if self.link else ""

    def require_keeps_other_rows(self) -> None:
        """Refuse `replace` for a run that must leave the rows outside its feed alone."""
        if self.mode is Mode.REPLACE and self.link:
            raise UsageError(
                f"{self.name} replaces the rows that each loaded parent has in {self.table}, so it cannot "
                "run without pruning: those that a parent's list lacks would be deleted. Run it with "
                "pruning, or match this child by a key."
            )
        if self.mode is Mode.REPLACE:
            raise UsageError(
                f"{self.name} replaces all of {self.table}, so it cannot take only some of the rows, or run "
                "without pruning: every other row would be deleted. Give it the whole feed, or use an import "
                "that has a key."
            )


@frozen
class ImpexDefinition:
    """How an import's files are run as ImpEx. What is stated here wins over the binding."""

    binding: Path | None = None
    header: str | None = None  # an ImpEx header for files of plain CSV rows
    skip_lines: int = 0  # before those rows
    skip_scripts: bool = False
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    locale: str | None = None
    files: Path | None = None


@frozen
class Connection:
    """A database, where its ledger is, and how long to wait for its locks."""

    url: str = field(repr=False)
    name: str | None = None  # in the project
    ledger: TableName | None = DEFAULT_LEDGER
    lock_timeout: float = 60
    # A job names all its sessions, so that a takeover or a cancel can find and end them.
    session_name: str | None = field(default=None, compare=False)
