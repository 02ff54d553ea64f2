"""Proposed tables, and names for them that every database takes."""

from dataclasses import dataclass, field

from inlade.impex.scaffold.kinds import ValueType
from inlade.mapping.names import loose
from inlade.model.tables import Kind

# MySQL allows 64 and PostgreSQL 63, and MySQL names a foreign key by adding `_ibfk_12` to its table's name.
_MOST_NAME_BYTES = 55

ID = ValueType(Kind.INTEGER)


class Names:
    """Hands out names that differ even to the loose matching that finds them again."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return loose(name) in self._taken

    def claim(self, wanted: str, *others: str) -> str:
        """The first that is free, or else the wanted one with a number."""
        name = next((each for each in map(_cut, (wanted, *others)) if each not in self), _cut(wanted))
        number = 1
        while name in self:
            number += 1
            name = _cut(wanted, f"_{number}")
        self._taken.add(loose(name))
        return name


@dataclass(frozen=True)
class NewColumn:
    name: str
    type: ValueType
    parent: "NewTable | None" = None
    is_required: bool = False


@dataclass(frozen=True)
class NewIndex:
    name: str
    columns: tuple[str, ...]
    is_unique: bool = False


@dataclass(eq=False)
class NewTable:
    name: str
    primary_key: str = "id"
    columns: list[NewColumn] = field(default_factory=list, repr=False)
    indexes: list[NewIndex] = field(default_factory=list)


def _cut(name: str, ending: str = "") -> str:
    return name.encode()[: _MOST_NAME_BYTES - len(ending)].decode(errors="ignore").rstrip("_") + ending
