"""Reads an import's `columns`: where each value comes from, and how it is looked up."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from inlade.model.definitions import ColumnRule, Empty, IfUnknown, LookupRule, NodePart, Overwrite, PathRule
from inlade.model.file_names import PARTS
from inlade.model.options import PERCENT_SCALES
from inlade.project.yaml import values
from inlade.project.yaml.base_model import KeyConflictError, Map, OrShort, Shape, Validate, about
from inlade.project.yaml.document import Scalar, Tree
from inlade.project.yaml.values import (
    Cell,
    Characters,
    DecimalMark,
    Flag,
    GroupMark,
    Table,
    Text,
    Texts,
    one_of,
    one_or_list,
)

_ORIGINS = ("from", "value", "file", "sql", "on_insert", "sequence", "position")
_REPLACEMENTS = ("default", "values")
_SPELLINGS = ("date_format", "decimal", "thousands", "percent", "currency", "round")
_READING = (*_REPLACEMENTS, *_SPELLINGS, "timezone")
_HEADER = {"type": ["string", "number"]}


def _boolean(value: Tree) -> bool | None:
    """Read only a bare true or false, since `no` or "false" may be a name."""
    return values.flag(value) if isinstance(value, Scalar) and value.kind == "bool" else None


def _header(value: Tree, validate: Validate) -> object:
    if _boolean(value) is not None:
        raise ValueError("takes a header or a map. For a constant, write {value: ...}.")
    return validate({"from": value})


def _header_or_ignored(value: Tree, validate: Validate) -> object:
    return None if _boolean(value) is False else _header(value, validate)


def _short_lookup(value: Tree, validate: Validate) -> object:
    if _boolean(value) is False:
        raise ValueError("cannot be false. To take ids as they are, name the parent's id: `lookup: id`.")
    return validate({} if _boolean(value) else {"by": value})


def _without(*keys: str) -> AfterValidator:
    def check(column: "ColumnShape") -> "ColumnShape":
        column.forbid(keys, "means nothing for this column of the parent.")
        return column

    return AfterValidator(check)


Criterion = Annotated[
    "ColumnShape",
    _without("empty", "insert_only", "overwrite", "on_insert", "sequence", "position"),
    OrShort(_header, _HEADER),
]
ParentValue = Annotated[
    "ColumnShape", _without("empty", "insert_only", "overwrite", "position"), OrShort(_header, _HEADER)
]
_NAMES = OrShort(lambda value, _: values.names(values.some_items(value)), one_or_list(_HEADER))


class PathShape(Shape):
    """Take a cell as names that lead down the table's reference to itself."""

    separator: Characters = about("What stands between the names.", ...)
    column: Text | None = about("The column of `by` that holds the names. Default: the only one that can.")
    parent: Text | None = about("The column that refers to a row's parent. Default: the foreign key's.")
    root: Cell = about("What that column holds in the top rows. Default: null.")
    fill: Map[Annotated[NodePart, one_of(NodePart)]] = about(
        "Columns of a created row, each with what it takes from the path.", {}
    )

    def rule(self) -> PathRule:
        return PathRule(self.separator, self.column, self.parent, self.root, self.fill)


_SEPARATOR = OrShort(lambda value, validate: validate({"separator": value}), {"type": "string"})


class LookupShape(Shape):
    """Find a row of another table, and take one of its columns."""

    table: Table | None = about("The [SCHEMA.]TABLE to search. Default: the foreign key's.")
    returns: Text | None = about("The parent's column to take. Default: the one that is referred to.")
    # The short form gives a tuple of names instead.
    by: Annotated[dict[str, Criterion], _NAMES] | None = about(
        "The parent's column to search, a list of them, or a map from each to a header or a rule."
    )
    ignore_case: Flag = about("Match text whatever its letter case.", False)
    on_create: Map[ParentValue] = about("More values for a parent that `if_unknown: create` adds.", {})
    path: Annotated[PathShape, _SEPARATOR] | None = about(
        "What separates the names in a cell such as `Home > Garden`, which lead down a tree; or a map."
    )


class ColumnShape(Shape):
    """How one column is filled."""

    from_: Texts = about("The header to read; for a look-up by several columns, a list.", (), alias="from")
    value: Cell = about("A constant, or null.")
    file: Annotated[str, one_of(PARTS)] | None = about("A part of the name of the file that is loaded.")
    sql: Text | None = about("A SQL expression over the feed's headers.")
    on_insert: Text | None = about("A SQL expression for new rows only, such as uuid().")
    sequence: Text | None = about("A sequence that numbers new rows.")
    position: Flag = about("In a child: its place among its parent's children, from 1.", False)
    default: Cell = about("The value for an empty cell.")
    values: Map[Cell] = about("Cells to replace, each with its value.", {})
    empty: Annotated[Empty, one_of(Empty)] | None = about("What an empty cell does in this column.")
    insert_only: Flag = about("Write the column in new rows only.", False)
    overwrite: Annotated[Overwrite, one_of(Overwrite)] | None = about(
        "Whether this column is always written, or only when the feed has changed it."
    )
    date_format: Text | None = about("How this column's dates are written.")
    decimal: DecimalMark | None = about("The decimal mark in this column.")
    thousands: GroupMark | None = about("What groups the digits in this column.")
    percent: Annotated[str, one_of(PERCENT_SCALES)] | None = about("Whether 12.5% is 0.125 or 12.5 here.")
    currency: Text | None = about("The currency of this column's amounts, such as USD.")
    timezone: Text | None = about("The zone of this column's times that name none.")
    round: Flag = about("Round a value with too many digits, instead of rejecting it.", False)
    if_unknown: Annotated[IfUnknown, one_of(IfUnknown)] | None = about(
        "What a value that the look-up does not find does."
    )
    lookup: (
        Annotated[LookupShape, OrShort(_short_lookup, {"anyOf": [{"const": True}, *_NAMES.schema["anyOf"]]})]
        | None
    ) = about("The parent's column to search, a list of them, true for its only business key, or a map.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        origin = self.stated_one(_ORIGINS, ": a column has one origin.")
        if self.sequence or self.position:
            self.forbid((*_READING, "empty", "lookup", "if_unknown"), f"means nothing for a {origin}.")
        if self.stated("value", "file"):
            self.forbid(
                (*_REPLACEMENTS, *_SPELLINGS), "means nothing for a constant, which is written plainly."
            )
        if (self.sequence or self.on_insert) and not self.insert_only:
            self.forbid(("insert_only",), f"cannot be false, as `{origin}` fills new rows only.")
        if "" in self.values:
            raise KeyConflictError("values", "cannot replace an empty cell. Use `default` for that.")
        if self.lookup:
            self._check_lookup(self.lookup)
        elif len(self.from_) > 1:
            raise ValueError("can take several headers only with `lookup`. To join them, use `sql`.")
        return self

    def _check_lookup(self, lookup: LookupShape) -> None:
        if lookup.path and lookup.by is None:
            raise KeyConflictError(
                "lookup", "has a `path`, so it needs `by`: the column that holds the names."
            )
        if isinstance(lookup.by, dict):
            if not lookup.by:
                raise KeyConflictError("lookup", "has an empty `by`.")
            self.forbid((*_ORIGINS, *_READING), "belongs in `lookup.by`, under the column that it is for.")
        elif lookup.by and len(lookup.by) != max(len(self.from_), 1):
            count = len(lookup.by)
            wanted = "one column, so `from` needs one header"
            if count > 1:
                wanted = f"{count} columns, so `from` needs a list of {count} headers"
            raise KeyConflictError("lookup", f"names {wanted}.")
        elif len(self.from_) > 1:
            self.forbid(_REPLACEMENTS, "could be for any of the headers. Give `lookup.by` a rule for each.")

    def rule(self) -> ColumnRule:
        insert_only = self.insert_only or bool(self.on_insert or self.sequence)
        outer = ColumnRule(lookup=self._lookup_rule(self.lookup)) if self.lookup else self._inputs()[0]
        return replace(
            outer,
            if_unknown=self.if_unknown,
            empty=self.empty,
            insert_only=insert_only,
            overwrite=self.overwrite,
        )

    def _inputs(self) -> list[ColumnRule]:
        """Return a rule with the value's origin and spelling, or one for each header of `from`."""
        rule = ColumnRule(
            constant=(self.value or "") if self.stated("value", "file") else None,
            name_part=self.file,
            sql=self.sql or self.on_insert,
            sequence=self.sequence,
            position=self.position,
            default=self.default,
            values=self.values,
            date_format=self.date_format,
            decimal=self.decimal,
            thousands=self.thousands,
            timezone=self.timezone,
            rounding=self.round,
            percent=self.percent,
            currency=self.currency,
        )
        return [replace(rule, source=header) for header in self.from_] or [rule]

    def _lookup_rule(self, lookup: LookupShape) -> LookupRule:
        by: tuple[tuple[str | None, ColumnRule], ...]
        if isinstance(lookup.by, dict):
            by = tuple((name, column.rule()) for name, column in lookup.by.items())
        else:
            inputs = self._inputs()
            by = tuple(zip(lookup.by or [None] * len(inputs), inputs, strict=True))
        on_create = {name: column.rule() for name, column in lookup.on_create.items()}
        path = lookup.path.rule() if lookup.path else None
        return LookupRule(by, lookup.table, lookup.returns, lookup.ignore_case, on_create, path)


# None stands for a column that is ignored.
Column = Annotated[ColumnShape | None, OrShort(_header_or_ignored, {"anyOf": [{"const": False}, _HEADER]})]


def column_rule(column: ColumnShape | None, empty: Empty) -> ColumnRule:
    """`empty` is the import's own rule for empty cells."""
    if column is None:
        return ColumnRule(ignored=True)
    rule = column.rule()
    if column.stated("value") and not column.value:
        # The model takes an empty constant for an empty cell, but null and "" mean what they say.
        meant = Empty.NULL if column.value is None else Empty.BLANK
        if meant is not (rule.empty or empty):
            return replace(rule, empty=meant)
    return rule
