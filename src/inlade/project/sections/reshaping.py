"""Reads an import's `fill_down` and `unpivot`."""

from typing import Annotated, Self

from pydantic import model_validator

from inlade.model.definitions import FillDown, Unpivot
from inlade.project.wording import quoted_name
from inlade.project.yaml import values
from inlade.project.yaml.base_model import KeyConflictError, Shape, about, short_for
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import ANY_TEXT, Names, ReadBy, Text, one_or_list

_HEADERS = {"anyOf": [*one_or_list(ANY_TEXT)["anyOf"], {"type": "object", "additionalProperties": ANY_TEXT}]}


class FillDownShape(Shape):
    """Headers whose empty cells take the value above them."""

    columns: Names = about("The headers.", ...)
    within: Names = about("Headers. A value is not carried past a change in these.", ())

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.columns:
            raise KeyConflictError("columns", "names no header.")
        return self

    def rule(self) -> FillDown:
        return FillDown(self.columns, self.within)


FillingDown = Annotated[FillDownShape, short_for("columns", one_or_list(ANY_TEXT))]


def _named_headers(value: Tree) -> tuple[tuple[str, str], ...]:
    if isinstance(value, dict):
        return tuple((header, values.text(name)) for header, name in value.items())
    return tuple((header, header) for header in values.names(value))


class UnpivotShape(Shape):
    """Headers whose cells each make a row. An empty cell makes none."""

    columns: Annotated[tuple[tuple[str, str], ...], ReadBy(_named_headers, _HEADERS)] = about(
        "The headers, or a map from each header to what `name` holds for it.", ...
    )
    name: Text = about("The new header that says which column a row came from.", ...)
    value: Text = about("The new header for the cell.", ...)

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [name for _, name in self.columns]
        if not names:
            raise KeyConflictError("columns", "names no header.")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise KeyConflictError("columns", f"has {quoted_name(repeated[0])} twice.")
        if self.name.casefold() == self.value.casefold():
            raise KeyConflictError("value", "must differ from `name`.")
        return self

    def rule(self) -> Unpivot:
        return Unpivot(self.columns, self.name, self.value)
