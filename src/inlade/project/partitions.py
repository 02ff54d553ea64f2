"""An import's `partitions`."""

from typing import Annotated, Self

from pydantic import model_validator

from inlade.model.definitions import PARTITION_COUNT, Partitions
from inlade.project import values
from inlade.project.document import Tree
from inlade.project.shapes import ClashError, Entry, OrShort, Shape, Validate, about, short_for
from inlade.project.values import VARIABLE, Hook, Names, Positive, ReadBy, Text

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
        if len(ways := self.given(*self.known_keys())) > 1:
            raise ClashError(ways[1], f"cannot go with `{ways[0]}`. Keep one of them.")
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
