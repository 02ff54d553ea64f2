"""One row in memory, and an index over such rows."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from inlade.impex.working.equality import Fold
from inlade.model.values import KEEP

if TYPE_CHECKING:
    from inlade.impex.working.rows import Rows

# In the text forms of `inlade.model.values`. In a new row, KEEP is what only the database will know.
Value = str | None
Values = Sequence[Value]


class Record:
    """Its values are replaced whole, and never changed in place."""

    __slots__ = ("handle", "line", "rows", "stored", "values")

    def __init__(self, rows: "Rows", stored: Values | None = None, handle: int = -1) -> None:
        self.rows = rows
        self.stored = stored  # None if it is new
        self.values = stored  # None if it is removed
        self.handle = handle  # its place among those that `rows` has fetched
        self.line = 0  # the serial number of the last line that changed it

    def __getitem__(self, place: int) -> Value:
        assert self.values is not None
        return self.values[place]


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    if len(places) > 1:
        return itemgetter(*places)
    if not places:
        return lambda _: ()
    [place] = places
    return lambda values: (values[place],)


class Index:
    """Built when it is first searched. Like ImpEx, and unlike SQL, it lets NULL find NULL."""

    def __init__(
        self,
        rows: "Rows",
        places: Sequence[int],
        folds: Sequence[Fold | None],
        is_searchable: Sequence[bool],
    ) -> None:
        self.places = places
        self.is_searchable = is_searchable  # the database compares that column as this index does
        self.pick = picker(places)
        self.asked: set[tuple[Value, ...]] = set()
        self.doubted: set[tuple[Value, ...]] = set()
        self._rows = rows
        self._folds = folds if any(folds) else ()
        self._found: dict[Hashable, list[Record]] | None = None

    def find(self, sought: tuple[Value, ...]) -> Sequence[Record]:
        """The result is live: copy it before changing what it holds."""
        found = self._found
        if found is None:
            found = self._build(self._rows.opened(self))
        if not self._rows.is_whole and sought not in self.asked:
            self.doubted.add(sought)
        return found.get(self._folded(sought) if self._folds else sought, ())

    def move(self, record: Record, old: Values | None, new: Values | None) -> None:
        found = self._found
        assert found is not None
        before = None if old is None else self.pick(old)
        after = None if new is None else self.pick(new)
        if before == after:
            return
        if before is not None and KEEP not in before:
            found[self._folded(before) if self._folds else before].remove(record)
        if after is not None and KEEP not in after:
            found.setdefault(self._folded(after) if self._folds else after, []).append(record)

    def fold_last(self, value: Value) -> Hashable:
        """One thing for all values that are equal in the last of its columns."""
        fold = self._folds[-1] if self._folds else None
        return fold(value) if fold and value is not None else value

    def drop(self) -> None:
        self._found = None

    def _build(self, records: Iterable[Record]) -> dict[Hashable, list[Record]]:
        self._found = {}
        for record in records:
            self.move(record, None, record.values)
        return self._found

    def _folded(self, values: tuple[Value, ...]) -> Hashable:
        return tuple(
            [
                fold(value) if fold and value is not None else value
                for fold, value in zip(self._folds, values, strict=True)
            ]
        )
