"""Reads the entries of `imports`, with their feeds, `partitions` and hooks."""

from dataclasses import replace
from typing import Annotated, Self, cast

from pydantic import ValidationInfo, field_validator, model_validator

from inlade.model.child_imports import levels_of
from inlade.model.definitions import (
    PARTITION_COUNT,
    WRITER_COUNT,
    Filtered,
    ImportDefinition,
    Mode,
    Partitions,
)
from inlade.model.documents import RejectUnit
from inlade.model.options import parse_pause
from inlade.model.sources import FeedDefinition, has_cursor
from inlade.model.tables import TableName
from inlade.project.definitions import ProjectImport
from inlade.project.sections.feeds import Feed, FeedShape
from inlade.project.sections.reshaping import FillingDown
from inlade.project.sections.rules import (
    CHILDREN,
    ChildShape,
    Destination,
    PruneShape,
    RulesShape,
    join_children,
)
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
    STRING,
    VARIABLE,
    Flag,
    Hook,
    Names,
    Positive,
    ReadBy,
    Seconds,
    Text,
    at_least,
    one_of,
)

_COUNT = {"anyOf": [values.number_schema(PARTITION_COUNT), {"const": "auto"}, VARIABLE]}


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


class _FeedAndTable(Shape):
    # These keys come first, as a validator sees only the keys above its own.
    from_: Feed = about("A file, folder or glob, a list of them, or a map for any feed.", ..., alias="from")
    into: Destination = about("CONNECTION.[SCHEMA.]TABLE.", ...)


class ImportShape(RulesShape, _FeedAndTable):
    """One feed into one table."""

    belongs_elsewhere = (
        dict.fromkeys(FeedShape.known_keys(), "It belongs under `from`, as in from: {path: ..., KEY: ...}.")
        | dict.fromkeys(("map", "on_insert", "if_unknown"), "Say that for each column, under `columns`.")
        | dict.fromkeys(("ledger", "lock_timeout"), "It belongs to the connection.")
        | {"table": "`into` names the table.", "max_prune": "Write prune: {max: ...}."}
    )

    create: Flag = about("Create the table if it is missing.", False)
    fill_down: FillingDown | None = about("Headers whose empty cells take the value above them.")
    children: Map[ChildShape] = about(CHILDREN, {})
    reject_unit: Annotated[RejectUnit, one_of(RejectUnit)] = about(
        "With `children`, what a reject holds back.", ImportDefinition.reject_unit
    )
    renamed_from: Text | None = about("Its former name, whose position and baseline it takes over.")
    rejects: Text | None = about("The file for rejected rows.")
    partitions: Partitioning | None = about("Map the rows in this many import sets at once, or auto.")
    writers: Annotated[int, values.within(WRITER_COUNT)] = about(
        "Write over this many connections, each committing its part.", 1
    )
    commit_every: Annotated[int, at_least(1)] | None = about("Commit after at most this many changed rows.")
    pause: Seconds | None = about("How long to wait between those commits.")
    memory_limit: Annotated[str, ReadBy(values.size, STRING)] | None = about("Spill to disk past this size.")
    tags: Names = about("Labels for this import.", ())
    order: Annotated[int, at_least(None)] = about(
        "Among imports that do not depend on each other, lower goes first.", 0
    )
    needs: Names = about("Imports that must have loaded first, where a run has them too.", ())
    timeout: Seconds | None = about("How long its job in a plan may take.")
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
    def _check_pruned_feed(cls, prune: PruneShape | None, info: ValidationInfo) -> PruneShape | None:
        if prune is None:
            return None
        feed = info.data.get("from_")
        if feed and feed.pick == "each":
            raise ValueError("cannot go with `pick: each`: each file would remove the others' rows.")
        if feed and feed.pick is None and feed.may_be_several(cast(Entry, info.context)):
            raise ValueError(
                "needs to know which files are the whole feed, as `from` may name several. "
                "Write from: {path: ..., pick: all}, or pick: newest."
            )
        return prune

    @model_validator(mode="after")
    def _check_incremental(self) -> Self:
        if (cursor := self.from_.incremental) is None:
            return self
        if self.mode is Mode.APPEND and (self.writers > 1 or self.split or self.unpivot):
            key = "split" if self.split else "unpivot" if self.unpivot else "writers"
            raise KeyConflictError(key, "cannot go with an incremental append: a retry would repeat rows.")
        if self.mode is Mode.APPEND:
            reason = "cannot go with an incremental append: the run after a failed one would repeat rows."
            self.forbid(["commit_every"], reason)
        if cursor.column:
            self.forbid(
                ["fill_down"], "cannot go with a cursor, which leaves out the rows above a changed one."
            )
        if cursor.keys and not self.prune:
            raise KeyConflictError("from", "has `incremental.keys`, which serves only `prune`. Add that.")
        if cursor.keys and self.prune and self.prune.filtered is Filtered.ABSENT:
            raise KeyConflictError(
                "prune",
                "cannot have `filtered: absent` with `incremental.keys`, which lists filtered rows too. "
                "Put the condition in the source's query.",
            )
        if cursor.keys:
            reason = "cannot go with `incremental.keys`, as a list of keys cannot pass through it."
            self.forbid(("group_by", "unpivot", "split", "transform", "transform_batch"), reason)
        return self


def read_import(entry: Entry) -> ProjectImport:
    shape = ImportShape.model_validate(entry.tree, context=entry)
    definition, source = _definition(shape, entry), shape.from_.definition(entry)
    _check_increments(definition, source)
    return shape.build(
        ProjectImport,
        definition=definition,
        source=source,
        connection=shape.into[0],
        place=entry.place,
        places=entry.document.places_within(entry.keys, entry.tree),
    )


def _definition(shape: ImportShape, entry: Entry) -> ImportDefinition:
    definition = shape.definition(
        entry,
        name=entry.keys[-1],
        table=shape.into[1],
        read=shape.from_.options(),
        pause=parse_pause(shape.pause or 0),
        fill_down=shape.fill_down.rule() if shape.fill_down else None,
        rejects_file=entry.document.path_of(shape.rejects),
        partitions=shape.partitions.rule(entry) if shape.partitions else None,
    )
    if not shape.children:
        shape.forbid(("reject_unit",), "means nothing without `children`.")
    definition = join_children(definition, shape.children, entry, shape.into[0])
    if shape.children and any(level.spares_edits for level in levels_of(definition)):
        shape.forbid(("commit_every",), "cannot go with `overwrite: when_feed_changed` for documents.")
    if _takes_points(definition):
        return replace(definition, read=replace(definition.read, percent_signs=True))
    return definition


def _takes_points(definition: ImportDefinition) -> bool:
    """Whether a column, at any level, loads percentages as points."""
    rules = list(definition.columns.values())
    for rule in rules:
        if rule.lookup:
            rules += [*(part for _, part in rule.lookup.by), *rule.lookup.on_create.values()]
    return any(rule.percent == "points" for rule in rules) or any(map(_takes_points, definition.children))


def _check_increments(definition: ImportDefinition, source: FeedDefinition) -> None:
    """A part of a group would be taken for all of it, and would settle the reject of another part."""
    if definition.group_by and has_cursor(source):
        raise KeyConflictError(
            "group_by",
            "cannot go with a cursor, as a document needs all rows of a group, and an increment may have "
            "only some. Have the query give each parent's children as one JSON list.",
        )
