"""Reads the keys that say how a table is filled, which an import and each of its children have."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Self

from pydantic import ValidationInfo, field_validator, model_validator

from inlade.errors import OptionError
from inlade.messages import for_project
from inlade.model.child_imports import as_child, default_mode, with_children
from inlade.model.definitions import (
    Duplicates,
    Empty,
    Filtered,
    HistoryRule,
    Hooks,
    ImportDefinition,
    Mode,
    NewColumns,
    Overwrite,
    Prune,
    Split,
)
from inlade.model.documents import RejectUnit
from inlade.model.guards import Guard
from inlade.model.tables import TableName, name_parts
from inlade.project.sections.columns import Column, column_rule
from inlade.project.sections.reshaping import UnpivotShape
from inlade.project.wording import quoted_name
from inlade.project.yaml import values
from inlade.project.yaml.base_model import (
    Entry,
    KeyConflictError,
    Map,
    OrShort,
    Shape,
    about,
    short_for,
)
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import (
    ANY_TEXT,
    FLAG,
    STRING,
    Cell,
    Characters,
    Flag,
    Hook,
    Names,
    ReadBy,
    RowLimit,
    Text,
    at_least,
    one_of,
    one_or_list,
)

CHILDREN = "For each list or record type within a record, its import."

_FOREIGN_KEY = {
    "anyOf": [*one_or_list(ANY_TEXT)["anyOf"], {"type": "object", "additionalProperties": ANY_TEXT}]
}


class GuardsShape(Shape):
    """A guard that is false never stops this import."""

    columns: Flag = about("A column that the last load filled is no longer in the feed.", True)
    cleared: Flag = about("A column is empty in every row, and would clear stored values.", True)
    rejects: Flag = about("More than half of the rows are rejected.", True)
    shrink: Flag = about("`replace` would leave under half of the rows, or an export none.", True)
    order: Flag = about("A file is older than one that has been loaded.", True)
    repeat: Flag = about("An append would add what it has added before.", True)
    cursor: Flag = about("The source of an append has gone back.", True)
    emptied: Flag = about(
        "The table of an incremental import, or one that spares edits, has lost over half of its rows.", True
    )
    stale: Flag = about("The latest extract of a scheduled source failed.", True)

    def switched_off(self) -> frozenset[Guard]:
        return frozenset(guard for guard in Guard if not getattr(self, guard))


class PruneShape(Shape):
    """Remove the stored rows in scope whose key the feed lacks."""

    scope: Map[Cell] = about("Only rows that hold these values.", {})
    within: Names = about("Only rows that share these columns with some row of the feed.", ())
    max: RowLimit | None = about("The most rows to remove, as a number or a share of the scope.")
    max_shrink: RowLimit | None = about("The most by which the scope may shrink, net of inserts.")
    allow_empty: Flag = about("Prune even if the feed has no rows.", False)
    filtered: Annotated[Filtered, one_of(Filtered)] = about(
        "Whether a row that `where` leaves out counts as present, or is pruned.", Prune.filtered
    )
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


Destination = Annotated[tuple[str, TableName], ReadBy(_destination, STRING)]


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
    current: Text | None = about("A flag column, kept true in the open row and false in the others.")

    def rule(self) -> HistoryRule:
        return HistoryRule(self.from_, self.to, self.open, self.current)


class RulesShape(Shape):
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
    overwrite: Annotated[Overwrite, one_of(Overwrite)] = about(
        "With when_feed_changed, only what the sender has changed is written, so edits in the table last.",
        ImportDefinition.overwrite,
    )
    new_columns: Annotated[NewColumns, one_of(NewColumns)] | None = about(
        "What a header that fills no column does."
    )
    strict: Flag = about("The same as `new_columns: fail`.", False)
    where: Text | None = about("SQL over the feed's headers. Other rows are skipped.")
    checks: Map[Text] = about("Named SQL conditions. A row that fails one is rejected.", {})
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
    bulk_fk_check: Flag | None = about(
        "On PostgreSQL, check the foreign keys of new rows all at once. By default, where that is allowed "
        "and pays."
    )
    transform: Hook | None = about("MODULE:FUNCTION that changes, skips or rejects each row.")
    transform_batch: Hook | None = about("MODULE:FUNCTION that changes an Arrow batch of rows.")
    group_by: Names = about("Headers. The rows that agree in them are one record, with its children.", ())

    @field_validator("prune")
    @classmethod
    def _check_prune(cls, prune: PruneShape | None, info: ValidationInfo) -> PruneShape | None:
        if prune is None:
            return None
        with values.shared_rules():
            info.data.get("mode", Mode.UPSERT).require_can_prune()
        if prune.stated("cascade") and info.data.get("cascade") not in (None, prune.cascade):
            raise KeyConflictError("cascade", "contradicts the import's `cascade`. Keep one of them.")
        return prune

    @model_validator(mode="after")
    def _check_overwrite(self) -> Self:
        rules = [self.overwrite, *(column.overwrite for column in self.columns.values() if column)]
        if Overwrite.WHEN_FEED_CHANGED in rules:
            if self.mode not in (Mode.UPSERT, Mode.UPDATE):
                raise KeyConflictError(
                    "mode", "must be upsert or update, for `overwrite: when_feed_changed`."
                )
            self.forbid(
                ("newer", "history"),
                "cannot go with `overwrite: when_feed_changed`, as a row's time decides what is written.",
            )
        return self

    def definition(self, entry: Entry, **others: Any) -> ImportDefinition:
        """Build the import without its children."""
        key = self.key or KeyShape()
        hooks = {hook.name: entry.hook(getattr(self, hook.name, None)) for hook in fields(Hooks)}
        stated = {
            "key": key.columns,
            "key_ignores_case": key.ignore_case,
            "key_nulls_match": key.nulls_match,
            "columns": {name: column_rule(column, self.empty) for name, column in self.columns.items()},
            "new_columns": NewColumns.of(self.new_columns, self.strict if self.stated("strict") else None),
            "unpivot": self.unpivot.rule() if self.unpivot else None,
            "split": Split(self.split.column, self.split.separator) if self.split else None,
            "history": self.history.rule() if self.history else None,
            "prune": self.prune.build(Prune, limit=self.prune.max) if self.prune else None,
            "cascade": bool(self.cascade or (self.prune and self.prune.cascade)),
            "hooks": Hooks(**hooks),
            "guards_off": self.guards.switched_off() if self.guards else frozenset(),
            "children": (),
        }
        return self.build(ImportDefinition, **stated | others)


def _foreign_key(value: Tree) -> tuple[tuple[str, str | None], ...]:
    if isinstance(value, dict):
        return tuple((name, values.text(referenced)) for name, referenced in value.items())
    return tuple((name, None) for name in values.names(value))


class _ChildTable(Shape):
    into: Destination = about("CONNECTION.[SCHEMA.]TABLE, on its parent's connection.", ...)


class ChildShape(RulesShape, _ChildTable):
    """The items of a list, or the rows of a group, into a table that refers to the parent's."""

    belongs_elsewhere = dict.fromkeys(
        (
            "from",
            "fill_down",
            "reject_unit",
            "rejects",
            "partitions",
            "before",
            "on_changes",
            "after",
            "on_reject",
        ),
        "It belongs to the whole import.",
    )

    foreign_key: Annotated[tuple[tuple[str, str | None], ...], ReadBy(_foreign_key, _FOREIGN_KEY)] = about(
        "The columns that refer to the parent or, with no such constraint, a map to the parent's.", ()
    )
    children: Map["ChildShape"] = about(CHILDREN, {})

    def under(self, parent: ImportDefinition, name: str, entry: Entry) -> ImportDefinition:
        inherited: dict[str, Any] = {}
        if not self.stated("mode"):
            is_keyed = bool(self.key or self.prune or self.history) or parent.reject_unit is RejectUnit.ROW
            inherited["mode"] = default_mode(parent, is_keyed)
        if not self.stated("new_columns", "strict"):
            inherited["new_columns"] = parent.new_columns
        if not self.stated("bulk_fk_check"):
            inherited["bulk_fk_check"] = parent.bulk_fk_check
        is_merged = inherited.get("mode", self.mode) in (Mode.UPSERT, Mode.UPDATE)
        if is_merged and not self.stated("overwrite", "newer", "history"):
            inherited["overwrite"] = parent.overwrite
        alone = self.definition(entry, name=name, table=self.into[1], **inherited)
        return as_child(parent, name, alone, self.foreign_key)


def join_children(
    parent: ImportDefinition, shapes: Mapping[str, ChildShape], entry: Entry, connection: str
) -> ImportDefinition:
    children = []
    for name, shape in shapes.items():
        if shape.into[0] != connection:
            raise KeyConflictError(name, f"must load into {connection}, in its parent's transaction.")
        try:
            children.append(
                join_children(shape.under(parent, name, entry), shape.children, entry, connection)
            )
        except OptionError as error:
            raise KeyConflictError(name, "has a problem: " + for_project(error.message)) from None
    return with_children(parent, children)
