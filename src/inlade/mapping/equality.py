"""Says when two texts are the same value, or the same key.

Feeds are compared in DuckDB, and ImpEx lines in Python. So each rule is written in both, side by side,
and one set of test cases runs over the two forms.
"""

import math
import re
from array import array
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, datetime, timedelta
from string import ascii_letters, ascii_lowercase, ascii_uppercase
from typing import Any

import pyarrow as pa

from inlade.errors import UsageError
from inlade.mapping.large_cells import ENDING
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.frozen import frozen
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
from inlade.targets.collation import equivalence_classes
from inlade.targets.protocol import Target

KEEP_SQL = literal(KEEP)

# Maps all texts that are equal to one result.
Normalizer = Callable[[str], Hashable]

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_FOREIGN_NUMBERS = (FOREIGN + "i", FOREIGN + "r")
_1970 = datetime.fromtimestamp(0, UTC)

# The parsers of DuckDB and Python are lenient in different ways, so patterns decide what they are given.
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
    """SQL that tests for KEEP or a pending id. A FOREIGN value is a marker too, but a row can hold it."""
    return f"({value} = {KEEP_SQL} or starts_with({value}, {literal(PENDING)}))"


def is_keep(value: str) -> str:
    return f"({value} is not distinct from {KEEP_SQL})"


def shown_values(values: Sequence[str]) -> str:
    """SQL that joins values into one text for a reject, without markers."""
    parts = ", ".join(
        f"case when not {is_marker(value)} then {value} "
        f"when {_is_tagged(value, 'ir')} then {_untagged(value)} end"
        for value in values
    )
    return f"nullif(concat_ws(', ', {parts}), '')"


def comparable(column_type: ColumnType, value: str) -> str:
    """SQL that gives one text for all spellings of a value, such as 19.9 and 19.90."""
    rule = _value_rule(column_type)
    return rule.sql(value) if rule else value


def value_normalizer(column_type: ColumnType) -> Normalizer | None:
    """The Python form of `comparable`. Returns None if a value has only one spelling."""
    rule = _value_rule(column_type)
    return rule.python if rule else None


def same(column_type: ColumnType, one: str, other: str) -> str:
    if comparable(column_type, one) == one:
        return f"({one} is not distinct from {other})"
    return (
        f"case when {one} is not distinct from {other} then true "
        f"else coalesce({comparable(column_type, one)} = {comparable(column_type, other)}, false) end"
    )


def ordered(column_type: ColumnType, value: str) -> str:
    """SQL by which the values of a type sort in their natural order."""
    if column_type.kind is Kind.TEXT:
        return value
    if style := _instant_style(column_type):
        instant = _instant_sql(column_type.kind, style, value)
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
    """Return a function from SQL for a value to SQL for its key.

    `sources` are queries that select every value that the function will be applied to.
    """
    require_readable(column)
    if is_decided_by_server(column, equality):
        return _server_key_function(workspace, target, column, equality, sources)
    rule = _key_rule(column.type, equality)
    if rule and workspace.large_cells and column.type.kind is Kind.TEXT:  # SQL has only their stand-ins
        large = _distinct(workspace, sources, f"ends_with(value, {literal(ENDING)})")
        return _listed_keys(workspace, large, arrays.strings(map(rule.python, large.to_pylist())), rule.sql)
    return rule.sql if rule else lambda value: value


def key_normalizer(column_type: ColumnType, equality: KeyEquality) -> Normalizer | None:
    """The Python form of `key_function`. Where the server decides, use `ServerKeys` instead."""
    rule = _key_rule(column_type, equality)
    return rule.python if rule else None


class ServerKeys:
    """Normalizes keys that only the database can compare, and asks it about many of them at once.

    A new text is assumed to equal no other until `verify` has been called.
    """

    def __init__(self, column: Column, equality: KeyEquality) -> None:
        self._column = column
        self._equality = equality
        self._representatives: dict[str, str] = {}
        self._unverified: set[str] = set()

    def normalize(self, text: str) -> str:
        if (representative := self._representatives.get(text)) is not None:
            return representative
        if not text.startswith(MARKER):
            self._unverified.add(text)
        return text

    def verify(self, target: Target) -> bool:
        """Ask the database about the new texts. Returns False if one of them equals another text."""
        if not self._unverified:
            return True
        new = sorted(self._unverified)
        texts = [*set(self._representatives.values()), *new]
        classes = equivalence_classes(target, self._column, self._equality, arrays.strings(texts)).to_pylist()
        firsts: dict[str, str] = {}
        for text, text_class in zip(texts, classes, strict=True):
            self._representatives[text] = firsts.setdefault(text_class, text)
        self._unverified.clear()
        return all(self._representatives[text] == text for text in new)

    def forget(self) -> None:
        self._representatives.clear()
        self._unverified.clear()


def _server_key_function(
    workspace: Workspace, target: Target, column: Column, equality: KeyEquality, sources: Sequence[str]
) -> Callable[[str], str]:
    function, needs_server = "", f"not {is_marker('value')}"
    if isinstance(equality, Folding) and not equality.compared_by:
        # Most keys are ASCII. They need not be sent, unless the server has case rules such as Turkish ones.
        [letters] = equivalence_classes(target, column, equality, pa.array([ascii_letters])).to_pylist()
        if letters == (ascii_lowercase if equality.function == "lower" else ascii_uppercase) * 2:
            function, needs_server = equality.function, f"{needs_server} and strlen(value) > length(value)"
    values = _distinct(workspace, sources, needs_server)
    representatives = equivalence_classes(target, column, equality, values) if len(values) else values
    return _listed_keys(workspace, values, representatives, lambda value: f"{function}({value})")


def _distinct(workspace: Workspace, sources: Sequence[str], condition: str) -> pa.Array:
    union = " union all ".join(f"({query})" for query in sources)
    query = f"select distinct value from ({union}) as keys (value) where {condition}"
    return arrays.whole(workspace.arrow(query)[0])


def _listed_keys(
    workspace: Workspace, values: pa.Array, representatives: pa.Array, otherwise: Callable[[str], str]
) -> Callable[[str], str]:
    """Return a key function that gives these values their representatives."""
    if not len(values):
        return otherwise
    classes = workspace.unique_name("classes")
    workspace.load(classes, [pa.table({"value": values, "representative": representatives})])
    return lambda value: (
        f"coalesce((select representative from {classes} where {classes}.value = {value}), "
        f"{otherwise(value)})"
    )


@frozen
class _Rule:
    """One way to normalize a text. The results of the two forms differ, but they equate the same texts."""

    sql: Callable[[str], str]
    python: Callable[[str], Any]


def _key_rule(column_type: ColumnType, equality: KeyEquality) -> _Rule | None:
    value_rule = _value_rule(column_type)
    if column_type.kind is not Kind.TEXT or equality is Equality.EXACT:
        return value_rule
    text_rule = _text_rule(equality)
    if value_rule is None:
        return text_rule
    first, second = value_rule.python, text_rule.python
    return _Rule(
        sql=lambda value: text_rule.sql(value_rule.sql(value)),
        python=lambda text: second(first(text)),
    )


def _text_rule(equality: KeyEquality) -> _Rule:
    if equality is Equality.TRAILING_SPACES:
        return _Rule(
            sql=lambda value: f"rtrim({value}, ' ')",
            python=lambda text: text.rstrip(" "),
        )
    if equality is Equality.ANY_CASE:
        # Python lowers a dotted capital I to two characters, and a capital sigma by its place in the word.
        final_sigma, sigma, dotted_i = "\u03c2", "\u03c3", "\u0130"
        return _Rule(
            sql=lambda value: f"replace(lower({value}), '{final_sigma}', '{sigma}')",
            python=lambda text: text.replace(dotted_i, "i").lower().replace(final_sigma, sigma),
        )
    return _Rule(
        sql=lambda value: f"translate({value}, '{ascii_uppercase}', '{ascii_lowercase}')",
        python=lambda text: text.translate(_ASCII_LOWER),
    )


def _value_rule(column_type: ColumnType) -> _Rule | None:
    kind = column_type.kind
    if kind is Kind.FLOAT:
        # Adding zero turns -0 into 0.
        sql_type, code = ("float", "f") if column_type.bits == 32 else ("double", "d")
        return _Rule(
            sql=lambda value: f"coalesce((try_cast({value} as {sql_type}) + 0)::varchar, {value})",
            python=_or_text(lambda text: repr(array(code, [float(text)])[0] + 0)),
        )
    if kind is Kind.DECIMAL:
        return _Rule(
            sql=lambda value: (
                f"case when contains({value}, '.') then rtrim(rtrim({value}, '0'), '.') else {value} end"
            ),
            python=_without_trailing_zeros,
        )
    if style := _instant_style(column_type):
        return _Rule(
            sql=lambda value: f"coalesce(({_instant_sql(kind, style, value)})::varchar, {value})",
            python=_or_text(_instant_reader(kind, style)),
        )
    if kind in _TEMPORAL:
        # Only SQLite holds other spellings than the standard ones, and its dates have a style.
        pattern, sql_type = _TEMPORAL[kind]
        return _Rule(
            sql=lambda value: (
                f"coalesce(case when regexp_full_match({value}, '{pattern}') "
                f"then epoch_us(try_cast({value} as {sql_type}))::varchar end, {value})"
            ),
            python=_full_clock if kind is Kind.TIME else _or_text(datetime.fromisoformat),
        )
    if kind is Kind.UUID or isinstance(column_type.style, UuidStyle):
        return _uuid_rule(column_type)
    if column_type.holds_numbers:
        # SQLite may hold the number 42 where a feed has the text 42.
        return _Rule(
            sql=lambda value: f"case when {_is_tagged(value, 'ir')} then {_untagged(value)} else {value} end",
            python=lambda text: text[len(FOREIGN) + 1 :] if text.startswith(_FOREIGN_NUMBERS) else text,
        )
    return None


def _uuid_rule(column_type: ColumnType) -> _Rule:
    def digits(value: str) -> str:
        return f"lower(replace({value}, '-', ''))"

    if column_type.kind is Kind.TEXT:
        return _Rule(
            sql=lambda value: (
                f"case when regexp_full_match({value}, '{UUID.pattern}') "
                f"then {digits(value)} else {value} end"
            ),
            python=lambda text: text.replace("-", "").lower() if UUID.fullmatch(text) else text,
        )
    if column_type.style is None:
        return _Rule(sql=digits, python=lambda text: text.replace("-", "").lower())
    return _Rule(
        sql=lambda value: (
            f"case when {_is_tagged(value, 'b')} then {_untagged(value)} else {digits(value)} end"
        ),
        python=lambda text: text.removeprefix(FOREIGN + "b").replace("-", "").lower(),
    )


def _instant_style(column_type: ColumnType) -> TimeStyle | None:
    """The style of a column whose dates or timestamps may be in any spelling, as in SQLite."""
    is_instant = column_type.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
    return column_type.style if is_instant and isinstance(column_type.style, TimeStyle) else None


def _instant_sql(kind: Kind, style: TimeStyle, value: str) -> str:
    """SQL for the microseconds since 1970, which is NULL for a spelling that is not known."""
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


def _instant_reader(kind: Kind, style: TimeStyle) -> Normalizer:
    """The Python form of `_instant_sql`. It returns the text itself for a spelling that is not known."""
    spelling = re.compile(f"(?P<local>{_DAY}(?P<clock>[T ]{_CLOCK})?)(?(clock)(?P<zone>{_ZONE})?)")
    epoch, microsecond = style.epoch or Epoch.MILLISECONDS, timedelta(microseconds=1)
    least = 0 if style.epoch else LEAST_MILLISECONDS

    def read(text: str) -> Hashable:
        if match := spelling.fullmatch(text):
            zone = match["zone"] if kind is not Kind.DATE else None
            timestamp = datetime.fromisoformat(match["local"] + zone.lstrip() if zone else match["local"])
            return ((timestamp if zone else timestamp.replace(tzinfo=UTC)) - _1970) // microsecond
        untagged = text[len(FOREIGN) + 1 :]
        if text.startswith(_FOREIGN_NUMBERS) and least <= abs(float(untagged)) < 2**62 // epoch.unit:
            ticks = float(untagged) * (epoch.unit // epoch.tick)
            if ticks % 1 == 0.5:  # DuckDB rounds a half away from zero
                ticks += math.copysign(0.5, ticks)
            return round(ticks) * epoch.tick - epoch.start
        if text.startswith(FOREIGN + "t") and text.endswith("+00"):
            return (datetime.fromisoformat(untagged) - _1970) // microsecond
        return text

    return read


def _full_clock(text: str) -> str:
    """Not by `time.fromisoformat`, which in newer Pythons reads 24:00 as 00:00."""
    if not re.fullmatch(_CLOCK, text):
        return text
    return _without_trailing_zeros(text) if text.count(":") == 2 else f"{text}:00"


def _without_trailing_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def _or_text(read: Normalizer) -> Normalizer:
    def normalize(text: str) -> Hashable:
        try:
            return read(text)
        except ValueError:
            return text

    return normalize


def _is_tagged(value: str, tags: str) -> str:
    tag = f"({value})[{len(FOREIGN) + 1}]"
    return f"starts_with({value}, {literal(FOREIGN)}) and contains('{tags}', {tag})"


def _untagged(value: str) -> str:
    return f"({value})[{len(FOREIGN) + 2}:]"
