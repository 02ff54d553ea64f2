"""Finds how each column spells its times or UUIDs: from its rows, or from the framework that made it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median_high

from inlade.model.frozen import frozen
from inlade.model.tables import (
    LEAST_MILLISECONDS,
    UUID,
    Column,
    Epoch,
    Field,
    Kind,
    Table,
    TimeStyle,
    UuidStyle,
)
from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.schema import Relation
from inlade.targets.sqlite.syntax import quote
from inlade.targets.sqlite.values import Stored

# From each end of the table, so that the cost does not grow with it.
_ROWS_SEARCHED, _VALUES_SAMPLED = 10_000, 50
_MOST_OTHER_COLUMNS = 50
_ROWS_GLANCED_AT = 200  # of a column that is unlikely to hold times

_DAY = 86_400 * 10**6  # microseconds
_PLAIN = {
    Kind.DATE: TimeStyle(Field.DAY),
    Kind.TIME: TimeStyle(),
    Kind.TIMESTAMP: TimeStyle(),
    Kind.TIMESTAMPTZ: TimeStyle(suffix="+00:00", utc=True),
}
_CLOCK = r"\d\d:\d\d(?P<second>:\d\d(?:\.(?P<fraction>\d+))?)?"
_TIME = re.compile(_CLOCK)
_TIMESTAMP = re.compile(
    rf"\d{{4}}-\d\d-\d\d(?:(?P<separator>[T ]){_CLOCK}(?P<zone> ?(?:Z|[+-]\d\d(?::?\d\d)?))?)?"
)
_WHOLE_SECOND = re.compile(r"(\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d")
_CURRENT_TIME = re.compile(r"current_time|\b(date)?time *\(", re.IGNORECASE)


@frozen
class _Framework:
    migrations: str  # the name of its table of migrations
    statement: str  # a pattern for the start of its CREATE TABLE
    styles: Mapping[str, TimeStyle | UuidStyle]  # by declared type, in lower case


_HEX = UuidStyle(hyphens=False)
_MICROSECONDS = TimeStyle(Field.FRACTION)

_SQLALCHEMY = _Framework(
    "alembic_version",
    r"CREATE TABLE \S+ \(\n\t\S+ [A-Z][^\n]*, \n\t",
    {
        "datetime": _MICROSECONDS,
        "timestamp": _MICROSECONDS,
        "time": _MICROSECONDS,
        "char(32)": _HEX,
        "uuid": _HEX,
    },
)
_DJANGO = _Framework(
    "django_migrations",
    r'CREATE TABLE "[^"]+" \("[^"]+" [a-z]+(\(\d+\))? NOT NULL PRIMARY KEY',
    {"datetime": TimeStyle(utc=True), "time": TimeStyle(), "char(32)": _HEX},
)
# Its driver adapters can write ISO 8601 instead, which only rows can show.
_PRISMA = _Framework(
    "_prisma_migrations",
    r'CREATE TABLE "[^"]+" \(\n    "[^"]+" (INTEGER|BIGINT|TEXT) NOT NULL PRIMARY KEY',
    {"datetime": TimeStyle(digits=3, epoch=Epoch.MILLISECONDS, utc=True)},
)
_SEQUELIZE = _Framework(
    "SequelizeMeta",
    r"CREATE TABLE `[^`]+` \(`[^`]+` [A-Z]",
    {"datetime": TimeStyle(Field.FRACTION, digits=3, suffix=" +00:00", utc=True)},
)
_FRAMEWORKS = (_DJANGO, _PRISMA, _SEQUELIZE, _SQLALCHEMY)


def with_styles(connection: Connection, relation: Relation) -> Table:
    """Return the table with the style of each column filled in."""
    framework = _framework_of(connection, relation.table.name.name)
    finder = _StyleFinder(connection, relation, framework)
    columns = [
        replace(column, type=replace(column.type, style=finder.style(column)))
        for column in relation.table.columns
    ]
    return replace(relation.table, columns=tuple(columns))


def _framework_of(connection: Connection, table: str) -> _Framework | None:
    """Recognise the framework by the table's CREATE statement, or else by its table of migrations."""
    statement = connection.value(
        "SELECT sql FROM main.sqlite_master WHERE type = 'table' AND name = ?", [table]
    )
    for framework in _FRAMEWORKS:
        if re.match(framework.statement, statement):
            return framework
    names = [framework.migrations for framework in _FRAMEWORKS]
    query = f"SELECT name FROM main.sqlite_master WHERE name IN ({', '.join('?' * len(names))})"
    present = {name for (name,) in connection.run(query, names)}
    return next((framework for framework in _FRAMEWORKS if framework.migrations in present), None)


class _StyleFinder:
    def __init__(self, connection: Connection, relation: Relation, framework: _Framework | None) -> None:
        self._connection = connection
        self._relation = relation
        self._framework = framework
        self._row_styles = {
            column.name: style
            for column in relation.table.stored_columns
            if column.type.kind in _PLAIN and (style := self._style_of_rows(column))
        }

    def style(self, column: Column) -> TimeStyle | UuidStyle | None:
        kind = column.type.kind
        if column.computed:
            return _PLAIN.get(kind)
        if kind in _PLAIN:
            return self._row_styles.get(column.name) or self._like_others(column) or self._expected(column)
        if kind is Kind.UUID or (kind is Kind.TEXT and column.type.length in (32, 36)):
            return self._uuid_style(column)
        if kind in (Kind.TEXT, Kind.INTEGER) and column.name != self._relation.rowid_column:
            return self._touch_style(column)
        return None

    def _sample(
        self, column: Column, rows: int = _ROWS_SEARCHED, most: int = _VALUES_SAMPLED
    ) -> list[Stored]:
        return _sample(
            self._connection, self._relation.sql_name, self._relation.rowid, column.name, rows, most
        )

    def _of_framework(self, column: Column) -> TimeStyle | UuidStyle | None:
        return self._framework.styles.get(column.type.name.lower()) if self._framework else None

    def _expected(self, column: Column) -> TimeStyle:
        if isinstance(style := self._of_framework(column), TimeStyle):
            return style
        # These are SQLAlchemy's names. A default such as CURRENT_TIMESTAMP writes no fraction.
        if column.type.name in ("DATETIME", "TIME") and not self._defaults_to_now(column):
            return _MICROSECONDS
        return _PLAIN[column.type.kind]

    def _defaults_to_now(self, column: Column) -> bool:
        return bool(_CURRENT_TIME.search(self._relation.defaults.get(column.name, "")))

    def _style_of_rows(self, column: Column) -> TimeStyle | None:
        kind, values, expected = column.type.kind, self._sample(column), self._expected(column)
        is_known = self._of_framework(column) is not None
        if self._defaults_to_now(column):
            # What the default wrote says nothing of how the application writes.
            from_application = [value for value in values if not _is_whole_second(value)]
            values = from_application if from_application or is_known else values
        style = _time_style(values, kind, expected, is_known)
        return style and replace(style, utc=style.utc or expected.utc)

    def _like_others(self, column: Column) -> TimeStyle | None:
        """A column with no values, such as `deleted_at`, follows the others of its type if they agree."""
        styles = {
            style
            for name, style in self._row_styles.items()
            if self._relation.table.column(name).type.name == column.type.name and not style.unreadable
        }
        if not styles and self._framework is _PRISMA and self._of_framework(column):
            return _time_style(self._prisma_times(), Kind.TIMESTAMP, self._expected(column), True)
        return styles.pop() if len(styles) == 1 else None

    def _prisma_times(self) -> list[Stored]:
        """Sample the times of all tables, as one Prisma client writes them all."""
        columns = self._connection.run(
            """
            SELECT master.name, info.name
            FROM main.sqlite_master AS master JOIN pragma_table_info(master.name, 'main') AS info
            WHERE master.type = 'table' AND master.rootpage > 0 AND master.name <> ?
                  AND info.type = 'DATETIME'
            LIMIT ?
            """,
            [_PRISMA.migrations, _MOST_OTHER_COLUMNS],
        )
        return [
            value
            for table, name in columns
            for value in _sample(self._connection, f"main.{quote(table)}", None, name)
            if not _is_whole_second(value)
        ]

    def _uuid_style(self, column: Column) -> UuidStyle | None:
        values, expected = self._sample(column), self._of_framework(column)
        if column.type.kind is Kind.UUID:
            binary = sum(isinstance(value, bytes) and len(value) == 16 for value in values)
            if binary * 2 > len(values):
                return UuidStyle(hyphens=False, binary=True)
        uuids = [value for value in values if isinstance(value, str) and UUID.fullmatch(value)]
        if uuids and (len(uuids) == len(values) or column.type.kind is Kind.UUID or expected):
            hyphens = sum("-" in value for value in uuids) * 2 > len(uuids) and column.type.length != 32
            upper = sum(map(str.isupper, uuids)) > sum(map(str.islower, uuids))
            return UuidStyle(hyphens, upper)
        if column.type.kind is not Kind.UUID and values:
            return None
        if isinstance(expected, UuidStyle):
            return expected
        return UuidStyle(hyphens=False, keeps_hex=True) if column.type.name.lower() == "char(32)" else None

    def _touch_style(self, column: Column) -> TimeStyle | None:
        """Find the style of a text or integer column that may be a touch column. Only touching uses it."""
        if not any(map(_may_be_timestamp, self._sample(column, _ROWS_GLANCED_AT, most=1))):
            return None
        style = _time_style(self._sample(column), Kind.TIMESTAMP, TimeStyle())
        if style is None or style.unreadable:
            return None
        return style if bool(style.epoch) == (column.type.kind is Kind.INTEGER) else None


def _sample(
    connection: Connection,
    table: str,
    rowid: str | None,
    name: str,
    rows: int = _ROWS_SEARCHED,
    most: int = _VALUES_SAMPLED,
) -> list[Stored]:
    """The first and the last values of a column, other than NULL and the empty text."""
    ends = [f"ORDER BY {rowid} DESC", f"ORDER BY {rowid}"] if rowid else ["NOT INDEXED"]
    return [
        value
        for end in ends
        for (value,) in connection.run(f"""
            SELECT iif(typeof(value) IN ('text', 'blob'), substr(value, 1, 64), value)
            FROM (SELECT +{quote(name)} COLLATE BINARY AS value FROM {table} {end} LIMIT {rows})
            WHERE value <> '' LIMIT {most}
        """)
    ]


def _is_whole_second(value: Stored) -> bool:
    return isinstance(value, str) and bool(_WHOLE_SECOND.fullmatch(value))


def _may_be_timestamp(value: Stored) -> bool:
    if isinstance(value, str):
        return bool(_TIMESTAMP.fullmatch(value))
    return isinstance(value, int) and value >= LEAST_MILLISECONDS


def _time_style(
    values: Sequence[Stored], kind: Kind, expected: TimeStyle, is_known: bool = False
) -> TimeStyle | None:
    """Return the style of most values.

    A known framework's style wins if only some values have it, as other programs may have written too.
    """
    pattern = _TIME if kind is Kind.TIME else _TIMESTAMP
    matches = [match for value in values if isinstance(value, str) and (match := pattern.fullmatch(value))]
    numbers = [value for value in values if isinstance(value, int | float) and value]
    if numbers and is_known and expected.epoch:
        return expected
    if len(numbers) > len(matches) and (style := _epoch_style(numbers, kind)):
        return style
    if not matches:
        # Placeholders such as 0, `n/a` and 0000-00-00 are no spelling.
        odd = [str(value) for value in values if re.search(r"[1-9]\d", str(value))]
        return replace(expected, unreadable=odd[0]) if odd else None
    texts = Counter(_Sample.of(match) for match in matches)
    candidates = dict.fromkeys([expected, *(style for text in texts for style in text.styles())])
    fitting = {style: {text for text in texts if text.fits(style)} for style in candidates}
    best = max(candidates, key=lambda style: sum(texts[text] for text in fitting[style]))
    if is_known and (fitting[expected] - fitting[best] or best == TimeStyle(digits=None)):
        best = expected
    zones = "".join(match.groupdict().get("zone") or "" for match in matches)
    return replace(best, utc=bool(zones or best.epoch), has_offsets=bool(re.search("[1-9]", zones)))


def _epoch_style(numbers: Sequence[float], kind: Kind) -> TimeStyle | None:
    """Return the numbers' style, but only if the median is a likely time, which 20270501 is not."""
    usual, largest = median_high(map(abs, numbers)), max(map(abs, numbers))
    if kind is Kind.TIME or usual >= 10**13:
        return None
    if usual >= LEAST_MILLISECONDS or largest >= 3 * LEAST_MILLISECONDS:
        epoch, digits = Epoch.MILLISECONDS, 3
    elif usual >= 10**8:
        epoch, digits = Epoch.SECONDS, 6 * any(isinstance(number, float) for number in numbers)
    elif 2_000_000 < usual < 3_000_000:
        epoch, digits = Epoch.JULIAN_DAYS, 3
    else:
        return None
    # Dates that are stored as the midnights of a zone other than UTC cannot be read.
    if kind is Kind.DATE and all((number * epoch.unit - epoch.start) % _DAY for number in numbers):
        return None
    return TimeStyle(digits=digits, epoch=epoch, utc=True)


@frozen
class _Sample:
    """What one stored text shows of its style."""

    last: Field
    separator: str
    suffix: str
    digits: int
    ends_in_zero: bool  # the last field is zero, or the last digit of a fraction is
    is_zero_fraction: bool

    @classmethod
    def of(cls, match: re.Match[str]) -> "_Sample":
        parts = match.groupdict()
        second, fraction = parts["second"], parts["fraction"] or ""
        last = Field.FRACTION if fraction else Field.SECOND if second else Field.MINUTE
        return cls(
            last if ":" in match[0] else Field.DAY,
            parts.get("separator") or " ",
            re.sub(r"\d", "0", parts.get("zone") or "").replace("-", "+"),
            len(fraction),
            fraction.endswith("0") if fraction else second == ":00",
            bool(fraction) and not int(fraction),
        )

    def styles(self) -> Iterator[TimeStyle]:
        """Yield the styles that could have written this text, the likeliest first."""
        style = TimeStyle(self.last, self.digits or 6, self.separator, self.suffix)
        if self.last is not Field.FRACTION:
            yield style
            return
        optional, trimmed = (
            replace(style, shortest=Field.SECOND),
            replace(style, shortest=Field.SECOND, digits=None),
        )
        # JavaScript always writes three digits, and Python writes six or none.
        yield from {3: (style, optional, trimmed), 6: (optional, style, trimmed)}.get(
            self.digits, (trimmed, style)
        )

    def fits(self, style: TimeStyle) -> bool:
        if style.epoch or self.last < style.shortest:
            return False
        if self.last is Field.DAY:
            return True
        if (self.separator, self.suffix) != (style.separator, style.suffix):
            return False
        if self.last is not Field.FRACTION:
            return self.last is style.shortest or (self.last is Field.SECOND and not self.ends_in_zero)
        if style.digits is None:
            return not self.ends_in_zero
        return self.digits == style.digits and (style.shortest is Field.FRACTION or not self.is_zero_fraction)
