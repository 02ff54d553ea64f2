"""Reads the entries of `imports`, with their `guards`, `partitions` and `prune`."""

from dataclasses import fields
from typing import Annotated, Self, cast

from pydantic import ValidationInfo, field_validator, model_validator

from inlade.model.definitions import (
    PARTITION_COUNT,
    WRITER_COUNT,
    Duplicates,
    Empty,
    History,
    Hooks,
    ImportDefinition,
    Mode,
    NewColumns,
    Partitions,
    Prune,
    Split,
)
from inlade.model.guards import Guard
from inlade.model.tables import TableName, name_parts
from inlade.project.definitions import ProjectImport
from inlade.project.sections.columns import Column, column_rule
from inlade.project.sections.feeds import Feed, FeedShape
from inlade.project.sections.reshaping import FillingDown, UnpivotShape
from inlade.project.wording import quoted_name
from inlade.project.yaml import values
from inlade.project.yaml.base_model import (
    Entry,
    KeyConflictError,
    Map,
    OrShort,
    Shape,
    Validate,
    about,
    short_for,
)
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import (
    ANY_TEXT,
    FLAG,
    STRING,
    VARIABLE,
    Cell,
    Characters,
    Flag,
    Hook,
    Names,
    Positive,
    ReadBy,
    RowLimit,
    Seconds,
    Text,
    at_least,
    one_of,
    one_or_list,
)

_COUNT = {"anyOf": [values.number_schema(PARTITION_COUNT), {"const": "auto"}, VARIABLE]}


class GuardsShape(Shape):
    """A guard that is false never stops this import."""

    columns: Flag = about("A column that the last load filled is no longer in the feed.", True)
    cleared: Flag = about("A column is empty in every row, and would clear stored values.", True)
    rejects: Flag = about("More than half of the rows are rejected.", True)
    shrink: Flag = about("`replace` would leave under half of the rows, or an export none.", True)
    order: Flag = about("A file is older than one that has been loaded.", True)
    repeat: Flag = about("An append would add what it has added before.", True)
    cursor: Flag = about("The source of an append has gone back.", True)
    emptied: Flag = about("The table of an incremental import has lost over half of its rows.", True)
    stale: Flag = about("The latest extract of a scheduled source failed.", True)

    def switched_off(self) -> frozenset[Guard]:
        return frozenset(guard for guard in Guard if not getattr(self, guard))


def _count(value: Tree) -> int | None:
    return Partitions.parse_count(values.spelling(value))


def _round_robin(value: Tree, validate: Validate) -> object:
    what = "round_robin, {key: HEADER}, {sql: EXPRESSION}, {python: MODULE:FUNCTION} or {size: ROWS}"
    values.matching(value, "round_robin", what)
    return validate({})


class DealingShape(Shape):
    """How rows are dealt to the sets."""

    key: Names = about("Headers. Rows that agree in them go to one set.", ())
    sql: Text | None = about("The same, by an expression over the headers.")
    python: Hook | None = about("The same, by what MODULE:FUNCTION returns for each row.")
    size: Positive | None = about("A new set begins after this many rows.")

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        self.stated_one(self.known_keys())
        return self


class PartitionsShape(Shape):
    """Map the rows in several import sets at once."""

    count: Annotated[int | None, ReadBy(_count, _COUNT)] = about("A number, or auto.")
    max: Annotated[int, values.within(PARTITION_COUNT)] = about(
        "The most sets that auto makes.", Partitions.most
    )
    by: Annotated[DealingShape, OrShort(_round_robin, {"const": "round_robin"})] | None = about(
        "How rows are dealt to the sets."
    )

    def rule(self, entry: Entry) -> Partitions:
        by = self.by or DealingShape()
        return Partitions(self.count, self.max, by.key, by.sql, entry.hook(by.python), by.size)


Partitioning = Annotated[PartitionsShape, short_for("count", _COUNT)]


class PruneShape(Shape):
    """Remove the stored rows in scope whose key the feed lacks."""

    scope: Map[Cell] = about("Only rows that hold these values.", {})
    within: Names = about("Only rows that share these columns with some row of the feed.", ())
    max: RowLimit | None = about("The most rows to remove, as a number or a share of the scope.")
    max_shrink: RowLimit | None = about("The most by which the scope may shrink, net of inserts.")
    allow_empty: Flag = about("Prune even if the feed has no rows.", False)
    cascade: Flag = about("Let deletes reach other tables through their foreign keys.", False)
    set: Map[Cell] = about("Set these columns instead of deleting the row.", {})
    restore: Map[Cell] = about("What the columns of `set` hold once the row returns.", {})

    @model_validator(mode="after")
    def _check(self) -> Self:
        # Left empty by a slip of indentation, these would delete more than was meant.
        for key in self.stated("scope", "within", "set"):
            if not getattr(self, key):
                raise KeyConflictError(key, "names no column. Name one, or remove the key.")
        for name in self.restore:
            if name not in self.set:
                raise KeyConflictError("restore", f"names {quoted_name(name)}, which `set` does not.")
        return self


Pruning = Annotated[
    PruneShape | None, OrShort(lambda value, validate: validate({}) if values.flag(value) else None, FLAG)
]


def _destination(value: Tree) -> tuple[str, TableName]:
    connection, *table = name_parts(values.text(value), "into", "CONNECTION.[SCHEMA.]TABLE", 2)
    return connection, TableName(*reversed(table))


class KeyShape(Shape):
    """The columns that rows are matched on."""

    columns: Names = about("The table's columns. Default: the one unique key that the feed supplies.", ())
    ignore_case: Flag = about("Match text whatever its letter case.", False)
    nulls_match: Flag = about("Let an empty key cell match NULL, instead of rejecting the row.", False)


class SplitShape(Shape):
    """A header whose cells are lists; each element makes a row."""

    column: Text = about("The header.", ...)
    separator: Characters = about("What stands between the elements.", Split.separator)


class HistoryShape(Shape):
    """The columns that hold the period in which a row is valid."""

    from_: Text = about("The start: the time of the load, unless the feed fills it.", ..., alias="from")
    to: Text = about("The end, which equals the start of the next row.", ...)
    open: Text | None = about("What `to` holds in an open row, such as 9999-12-31, if not NULL.")

    def rule(self) -> History:
        return History(self.from_, self.to, self.open)


class ImportShape(Shape):
    """One feed into one table."""

    belongs_elsewhere = (
        dict.fromkeys(FeedShape.known_keys(), "It belongs under `from`, as in from: {path: ..., KEY: ...}.")
        | dict.fromkeys(("map", "on_insert", "if_unknown"), "Say that for each column, under `columns`.")
        | dict.fromkeys(("ledger", "lock_timeout"), "It belongs to the connection.")
        | {"table": "`into` names the table.", "max_prune": "Write prune: {max: ...}."}
    )

    # A validator below sees the keys above its own.
    from_: Feed = about("A file, folder or glob, a list of them, or a map for any feed.", ..., alias="from")
    into: Annotated[tuple[str, TableName], ReadBy(_destination, STRING)] = about(
        "CONNECTION.[SCHEMA.]TABLE.", ...
    )
    mode: Annotated[Mode, one_of(Mode)] = about("What is done with each row.", ImportDefinition.mode)
    key: Annotated[KeyShape, short_for("columns", one_or_list(ANY_TEXT))] | None = about(
        "The table's columns to match rows on."
    )
    columns: Map[Column] = about(
        "For each column that its header does not settle: a header, a rule, or false.", {}
    )
    duplicates: Annotated[Duplicates, one_of(Duplicates)] | None = about(
        "What a repeated key does. By default later values win, but an empty cell over one stops the load."
    )
    empty: Annotated[Empty, one_of(Empty)] = about("What an empty cell does.", ImportDefinition.empty)
    new_columns: Annotated[NewColumns, one_of(NewColumns)] | None = about(
        "What a header that fills no column does."
    )
    strict: Flag = about("The same as `new_columns: fail`.", False)
    create: Flag = about("Create the table if it is missing.", False)
    where: Text | None = about("SQL over the feed's headers. Other rows are skipped.")
    checks: Map[Text] = about("Named SQL conditions. A row that fails one is rejected.", {})
    fill_down: FillingDown | None = about("Headers whose empty cells take the value above them.")
    unpivot: UnpivotShape | None = about(
        "Headers whose cells each make a row, as a column for each currency."
    )
    split: Annotated[SplitShape, short_for("column", ANY_TEXT)] | None = about(
        "A header whose cells are lists; each element makes a row."
    )
    newer: Text | None = about("A time or number column that keeps an older row from replacing a newer one.")
    history: HistoryShape | None = about("A change ends the key's open row, and inserts a new one.")
    cascade: Flag | None = about("Let deletes and updates reach other tables through their foreign keys.")
    prune: Pruning = about("Remove the stored rows whose key the feed lacks.")
    version_column: Text | None = about("A column to increment on each update.")
    touch_column: Text | None = about("A column to set to the time of an insert or update.")
    max_rejects: RowLimit | None = about("With more rejects than this number or share, write nothing.")
    max_refusals: Annotated[int, at_least(0)] = about(
        "The most rows that the database may refuse before the import fails.", ImportDefinition.max_refusals
    )
    guards: GuardsShape | None = about("The guards to switch off, as in {cleared: false}.")
    renamed_from: Text | None = about("Its former name, whose position and baseline it takes over.")
    rejects: Text | None = about("The file for rejected rows.")
    partitions: Partitioning | None = about("Map the rows in this many import sets at once, or auto.")
    writers: Annotated[int, values.within(WRITER_COUNT)] = about(
        "Write over this many connections, each committing its part.", 1
    )
    bulk_fk_check: Flag = about("On PostgreSQL, check the foreign keys of new rows all at once.", False)
    memory_limit: Annotated[str, ReadBy(values.size, STRING)] | None = about("Spill to disk past this size.")
    tags: Names = about("Labels for this import.", ())
    order: Annotated[int, at_least(None)] = about(
        "Among imports that do not depend on each other, lower goes first.", 0
    )
    needs: Names = about("Imports that must have loaded first, where a run has them too.", ())
    timeout: Seconds | None = about("How long its job in a plan may take.")
    transform: Hook | None = about("MODULE:FUNCTION that changes, skips or rejects each row.")
    transform_batch: Hook | None = about("MODULE:FUNCTION that changes an Arrow batch of rows.")
    before: Hook | None = about("MODULE:FUNCTION to call before the import.")
    on_changes: Hook | None = about("MODULE:FUNCTION that sees the change set, and may refuse it.")
    after: Hook | None = about("MODULE:FUNCTION that receives the changed keys.")
    on_reject: Hook | None = about("MODULE:FUNCTION to call for rejected rows.")

    @field_validator("into")
    @classmethod
    def _check_connection(cls, into: tuple[str, TableName], info: ValidationInfo) -> tuple[str, TableName]:
        cast(Entry, info.context).require_declared("connection", into[0], "into")
        return into

    @field_validator("renamed_from")
    @classmethod
    def _check_former_name(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name in cast(Entry, info.context).declared["imports"]:
            raise ValueError("names an import that the project still has.")
        return name

    @field_validator("mode")
    @classmethod
    def _check_mode(cls, mode: Mode, info: ValidationInfo) -> Mode:
        if mode is Mode.REPLACE and "from_" in info.data and info.data["from_"].pick == "each":
            raise ValueError("cannot be replace with `pick: each`: each file would remove the others' rows.")
        if mode is Mode.REPLACE and "from_" in info.data and info.data["from_"].incremental:
            raise ValueError(
                "cannot be replace with `incremental`: an increment would remove the other rows."
            )
        return mode

    @field_validator("prune")
    @classmethod
    def _check_prune(cls, prune: PruneShape | None, info: ValidationInfo) -> PruneShape | None:
        if prune is None:
            return None
        with values.shared_rules():
            info.data.get("mode", Mode.UPSERT).require_can_prune()
        feed = info.data.get("from_")
        if feed and feed.pick == "each":
            raise ValueError("cannot go with `pick: each`: each file would remove the others' rows.")
        if feed and feed.pick is None and feed.may_be_several(cast(Entry, info.context)):
            raise ValueError(
                "needs to know which files are the whole feed, as `from` may name several. "
                "Write from: {path: ..., pick: all}, or pick: newest."
            )
        if prune.stated("cascade") and info.data.get("cascade") not in (None, prune.cascade):
            raise KeyConflictError("cascade", "contradicts the import's `cascade`. Keep one of them.")
        return prune

    @model_validator(mode="after")
    def _check_incremental(self) -> Self:
        if (cursor := self.from_.incremental) is None:
            return self
        if self.mode is Mode.APPEND and (self.writers > 1 or self.split or self.unpivot):
            key = "split" if self.split else "unpivot" if self.unpivot else "writers"
            raise KeyConflictError(key, "cannot go with an incremental append: a retry would repeat rows.")
        if cursor.keys and not self.prune:
            raise KeyConflictError("from", "has `incremental.keys`, which serves only `prune`. Add that.")
        if cursor.keys:
            reason = "cannot go with `incremental.keys`, as a list of keys cannot pass through it."
            self.forbid(("fill_down", "unpivot", "split", "transform", "transform_batch"), reason)
        return self


def read_import(entry: Entry) -> ProjectImport:
    shape = ImportShape.model_validate(entry.tree, context=entry)
    return shape.build(
        ProjectImport,
        definition=_definition(shape, entry),
        source=shape.from_.definition(entry),
        connection=shape.into[0],
        place=entry.place,
        places=entry.document.places_within(entry.keys, entry.tree),
    )


def _definition(shape: ImportShape, entry: Entry) -> ImportDefinition:
    key = shape.key or KeyShape()
    hooks = {hook.name: entry.hook(getattr(shape, hook.name)) for hook in fields(Hooks)}
    return shape.build(
        ImportDefinition,
        name=entry.keys[-1],
        table=shape.into[1],
        read=shape.from_.options(),
        key=key.columns,
        key_ignores_case=key.ignore_case,
        key_nulls_match=key.nulls_match,
        columns={name: column_rule(column, shape.empty) for name, column in shape.columns.items()},
        new_columns=NewColumns.of(shape.new_columns, shape.strict if shape.stated("strict") else None),
        fill_down=shape.fill_down.rule() if shape.fill_down else None,
        unpivot=shape.unpivot.rule() if shape.unpivot else None,
        split=Split(shape.split.column, shape.split.separator) if shape.split else None,
        history=shape.history.rule() if shape.history else None,
        prune=shape.prune.build(Prune, limit=shape.prune.max) if shape.prune else None,
        cascade=bool(shape.cascade or (shape.prune and shape.prune.cascade)),
        rejects_file=entry.document.path_of(shape.rejects),
        partitions=shape.partitions.rule(entry) if shape.partitions else None,
        hooks=Hooks(**hooks),
        guards_off=shape.guards.switched_off() if shape.guards else frozenset(),
    )
