"""When two texts are the same value, or the same key, as DuckDB SQL."""

from collections.abc import Callable, Sequence
from string import ascii_letters, ascii_lowercase, ascii_uppercase

import pyarrow as pa

from inlade.errors import UsageError
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import advice
from inlade.model.tables import (
    LEAST_MILLISECONDS,
    UUID,
    Column,
    ColumnType,
    Epoch,
    Equality,
    Folding,
    KeyEquality,
    Kind,
    TimeStyle,
    UuidStyle,
)
from inlade.model.values import FOREIGN, KEEP, MARKER, PENDING
from inlade.targets.collation import classes_of
from inlade.targets.protocol import Target

KEEP_SQL = literal(KEEP)

# DuckDB's casts are lenient, so each is gated by a pattern.
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_DAY = r"\d{4}-\d\d-\d\d"
_ZONE = r" ?(Z|[+-]\d\d(:?\d\d)?)"
_TEMPORAL = {
    Kind.DATE: (f"{_DAY}([T ]{_CLOCK})?", "timestamp"),
    Kind.TIMESTAMP: (f"{_DAY}([T ]{_CLOCK})?", "timestamp"),
    Kind.TIMESTAMPTZ: (rf"{_DAY}[T ]{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)", "timestamptz"),
    Kind.TIME: (_CLOCK, "time"),
}


def is_marker(value: str) -> str:
    return f"starts_with({value}, {literal(MARKER)})"


def is_unknown(value: str) -> str:
    """KEEP or a stand-in. A FOREIGN value is a marker too, but one that a row can hold."""
    return f"({value} = {KEEP_SQL} or starts_with({value}, {literal(PENDING)}))"


def is_keep(value: str) -> str:
    return f"({value} is not distinct from {KEEP_SQL})"


def shown_values(values: Sequence[str]) -> str:
    """Values as one text for a reject, without markers."""
    parts = ", ".join(
        f"case when not {is_marker(value)} then {value} "
        f"when {_is_tagged(value, 'ir')} then {_untagged(value)} end"
        for value in values
    )
    return f"nullif(concat_ws(', ', {parts}), '')"


def comparable(column_type: ColumnType, value: str) -> str:
    """One text for all spellings of a value: 19.9 and 19.90, or a time with and without its seconds."""
    kind = column_type.kind
    if kind is Kind.FLOAT:
        # Adding zero turns -0 into 0.
        width = "float" if column_type.bits == 32 else "double"
        return f"coalesce((try_cast({value} as {width}) + 0)::varchar, {value})"
    if kind is Kind.DECIMAL:
        return f"case when contains({value}, '.') then rtrim(rtrim({value}, '0'), '.') else {value} end"
    if instant := _instant(column_type, value):
        return f"coalesce(({instant})::varchar, {value})"
    if kind in _TEMPORAL:
        pattern, sql_type = _TEMPORAL[kind]
        moment = f"epoch_us(try_cast({value} as {sql_type}))::varchar"
        return f"coalesce(case when regexp_full_match({value}, '{pattern}') then {moment} end, {value})"
    digits = f"lower(replace({value}, '-', ''))"
    if isinstance(column_type.style, UuidStyle):
        if kind is Kind.TEXT:
            return f"case when regexp_full_match({value}, '{UUID.pattern}') then {digits} else {value} end"
        return f"case when {_is_tagged(value, 'b')} then {_untagged(value)} else {digits} end"
    if kind is Kind.UUID:
        return digits
    if column_type.holds_numbers:
        return f"case when {_is_tagged(value, 'ir')} then {_untagged(value)} else {value} end"
    return value


def _is_tagged(value: str, tags: str) -> str:
    tag = f"({value})[{len(FOREIGN) + 1}]"
    return f"starts_with({value}, {literal(FOREIGN)}) and contains('{tags}', {tag})"


def _untagged(value: str) -> str:
    return f"({value})[{len(FOREIGN) + 2}:]"


def _instant(column_type: ColumnType, value: str) -> str | None:
    """Microseconds from 1970, for a column whose timestamps may be in any style."""
    style, kind = column_type.style, column_type.kind
    if not isinstance(style, TimeStyle) or kind not in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        return None
    zoned = f"try_cast(replace(replace(replace({value}, ' +', '+'), ' -', '-'), ' Z', 'Z') as timestamptz)"
    if kind is Kind.DATE:  # the same day in any zone
        zoned = f"try_cast(regexp_replace({value}, '{_ZONE}$', '') as timestamp)"
    number, epoch = f"try_cast({_untagged(value)} as double)", style.epoch or Epoch.MILLISECONDS
    is_time = "true" if style.epoch else f"abs({number}) >= {LEAST_MILLISECONDS}"
    return f"""
        case when regexp_full_match({value}, '{_DAY}([T ]{_CLOCK})?')
             then epoch_us(try_cast({value} as timestamp))
             when regexp_full_match({value}, '{_DAY}[T ]{_CLOCK}{_ZONE}') then epoch_us({zoned})
             when {_is_tagged(value, "ir")} and {is_time} and abs({number}) < {2**62 // epoch.unit}
             then round({number} * {epoch.unit // epoch.tick})::bigint * {epoch.tick} - {epoch.start}
             when {_is_tagged(value, "t")} and ends_with({value}, '+00')
             then epoch_us(try_cast({_untagged(value)} as timestamptz)) end
    """


def same(column_type: ColumnType, one: str, other: str) -> str:
    if comparable(column_type, one) == one:
        return f"({one} is not distinct from {other})"
    return (
        f"case when {one} is not distinct from {other} then true "
        f"else coalesce({comparable(column_type, one)} = {comparable(column_type, other)}, false) end"
    )


def ordered(column_type: ColumnType, value: str) -> str:
    """A value as something that sorts as it does."""
    if column_type.kind is Kind.TEXT:
        return value
    if instant := _instant(column_type, value):
        return f"coalesce({instant}, epoch_us(try_cast({value} as {_TEMPORAL[column_type.kind][1]})))"
    sql_type = {Kind.INTEGER: "hugeint", Kind.DECIMAL: "decimal(38, 12)", Kind.FLOAT: "double"}
    return f"try_cast({value} as {sql_type.get(column_type.kind) or _TEMPORAL[column_type.kind][1]})"


def require_readable(column: Column) -> None:
    """Refuse to match by stored times that no value of a feed could equal."""
    if isinstance(style := column.type.style, TimeStyle) and style.unreadable:
        raise UsageError(
            f"Rows cannot be matched by {column.name}: it holds times such as {style.unreadable!r}, in a "
            "spelling that Inlade does not know, so they would be loaded twice. "
            + advice("Convert them to ISO 8601, declare the column TEXT, or choose another key with {key}.")
        )


def is_decided_by_server(column: Column, equality: KeyEquality) -> bool:
    """Whether only the database can tell which of the column's values are one key."""
    return equality is Equality.COLLATION or (isinstance(equality, Folding) and column.type.kind is Kind.TEXT)


def key_function(
    workspace: Workspace, target: Target, column: Column, equality: KeyEquality, sources: Sequence[str]
) -> Callable[[str], str]:
    """A function from SQL for a value to SQL for its key. `sources` select all that it will meet."""
    require_readable(column)
    if is_decided_by_server(column, equality):
        return _servers_key(workspace, target, column, equality, sources)

    def key(value: str) -> str:
        plain = comparable(column.type, value)
        if column.type.kind is not Kind.TEXT or equality is Equality.EXACT:
            return plain
        if equality is Equality.TRAILING_SPACES:
            return f"rtrim({plain}, ' ')"
        if equality is Equality.ANY_CASE:
            return f"lower({plain})"
        return f"translate({plain}, '{ascii_uppercase}', '{ascii_lowercase}')"

    return key


def _servers_key(
    workspace: Workspace, target: Target, column: Column, equality: KeyEquality, sources: Sequence[str]
) -> Callable[[str], str]:
    function, asked = "", f"not {is_marker('value')}"
    if isinstance(equality, Folding) and not equality.compared_by:
        # Most keys are ASCII, which need not travel, unless the language is such as Turkish.
        [letters] = classes_of(target, column, equality, pa.array([ascii_letters])).to_pylist()
        if letters == (ascii_lowercase if equality.function == "lower" else ascii_uppercase) * 2:
            function, asked = equality.function, f"{asked} and strlen(value) > length(value)"
    union = " union all ".join(f"({query})" for query in sources)
    values = workspace.arrow(f"select distinct value from ({union}) as found (value) where {asked}")[0]
    if not len(values):
        return lambda value: f"{function}({value})"
    classes = workspace.unique_name("classes")
    standing = classes_of(target, column, equality, values.combine_chunks())
    workspace.load(classes, [pa.table({"value": values, "standing": standing})])
    return lambda value: (
        f"coalesce((select standing from {classes} where {classes}.value = {value}), {function}({value}))"
    )
