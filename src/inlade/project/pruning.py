"""An import's `prune`: which absent rows go, and within what limits."""

from typing import Annotated, Self

from pydantic import model_validator

from inlade.model.definitions import Prune
from inlade.project import values
from inlade.project.shapes import ClashError, Map, OrShort, Shape, about
from inlade.project.values import FLAG, Cell, Flag, Names, RowLimit
from inlade.project.wording import named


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
        for key in self.given("scope", "within", "set"):
            if not getattr(self, key):
                raise ClashError(key, "names no column. Name one, or remove the key.")
        for name in self.restore:
            if name not in self.set:
                raise ClashError("restore", f"names {named(name)}, which `set` does not.")
        return self

    def rule(self) -> Prune:
        return Prune(
            scope=self.scope,
            within=self.within,
            limit=self.max,
            max_shrink=self.max_shrink,
            allow_empty=self.allow_empty,
            set=self.set,
            restore=self.restore,
        )


Pruning = Annotated[
    PruneShape | None, OrShort(lambda value, validate: validate({}) if values.flag(value) else None, FLAG)
]
