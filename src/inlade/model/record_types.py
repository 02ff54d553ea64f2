"""Defines the types of record in a file that mixes several, such as an order's header and its lines."""

from collections.abc import Iterable, Mapping, Sequence

from inlade.errors import OptionError

# Each type's code, with its fields: NAME in a delimited file, and NAME:WIDTH or NAME:FIRST-LAST otherwise.
RecordTypes = tuple[tuple[str, tuple[str, ...]], ...]


def parse_record_types(stated: Mapping[str, str | Sequence[str]]) -> RecordTypes:
    """A type's fields are a list, or one text in which commas separate them."""
    if not isinstance(stated, Mapping):
        raise OptionError("record_types", "takes each type's code with its fields, as in H: [number, day].")
    types = {str(code).strip(): _fields(str(code), fields) for code, fields in stated.items()}
    if "" in types or len(types) < len(stated):
        raise OptionError("record_types", "has a code that is empty, or given twice.")
    if types and not next(iter(types.values())):
        raise OptionError("record_types", "needs the fields of its first type, which is the parent.")
    return tuple(types.items())


def _fields(code: str, stated: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(stated, str):
        stated = stated.split(",") if stated.strip() else ()
    fields = tuple(str(field).strip() for field in stated)
    if not all(fields):
        raise OptionError("record_types", f"has an empty name among the fields of {code}.")
    return fields
