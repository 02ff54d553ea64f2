"""Lists the options of `inlade.load` and `inlade load`, and parses their values.

A project file's keys use the same parsers. A parser raises `OptionError` under the option name that it gets.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Literal, TypedDict

from inlade.errors import OptionError
from inlade.model.frozen import frozen
from inlade.model.results import Progress
from inlade.model.safe_text import shown

DEFAULT_MEMORY = "1GB"
_SMALLEST_MEMORY = 256 * 10**6
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_PAUSE = 600
_LONGEST_SECONDS = 100 * 365 * _SECONDS["d"]

PERCENT_SCALES = ("fraction", "points")


class LoadOptions(TypedDict, total=False):
    from_table: str | Sequence[str]
    query: str
    select: str | Sequence[str]
    exclude: str | Sequence[str]
    table: str | Mapping[str, str]
    key: str | Sequence[str]
    map: Mapping[str, str]
    mode: Literal["upsert", "insert", "update", "delete", "append", "replace"]
    prune: bool
    max_prune: int | str
    cascade: bool
    on_insert: Mapping[str, str]
    if_unknown: Mapping[str, str]
    ignore_column: str | Sequence[str]
    child: Mapping[str, str]
    group_by: str | Sequence[str]
    position: str | Sequence[str]
    foreign_key: str | Sequence[str]
    child_mode: Mapping[str, str]
    prune_child: str | Sequence[str]
    reject_unit: Literal["document", "row"]
    duplicates: Literal["last", "reject"]
    empty: Literal["null", "keep", "blank"]
    version_column: str
    touch_column: str
    max_rejects: int | str
    rejects: str | os.PathLike[str]
    accept: str | Sequence[str]
    dry_run: bool
    create: bool
    new_columns: Literal["warn", "ignore", "fail", "add"]
    partitions: int | str
    writers: int
    commit_every: int
    pause: float | str
    bulk_fk_check: bool
    atomic: bool
    ledger: str
    memory_limit: int | str
    lock_timeout: float | str
    format: str
    delimiter: str
    quote: str
    escape: str
    short_rows: Literal["reject", "pad"]
    footer_rows: int
    encoding: str
    header_row: int
    column_names: str | Sequence[str]
    sheet: str | int
    records: str
    widths: str | Sequence[str | int]
    record_types: Mapping[str, str | Sequence[str]]
    http_headers: Mapping[str, str]
    known_hosts: str | os.PathLike[str]
    ssh_key: str | os.PathLike[str]
    null: str | Sequence[str]
    decimal: str
    thousands: str
    percent: str
    currency: str
    date_format: str
    timezone: str
    verbatim: bool
    keep_totals: bool
    strict: bool
    progress: Callable[[Progress], None]


def parse_duration(text: str) -> timedelta | None:
    """Parse a number with a unit, such as 30s, or a bare 0. Return None for anything else."""
    match = re.fullmatch(r"(?a)0|(\d{1,9}(?:\.\d{1,9})?) *(ms|s|m|h|d)", text.strip().lower())
    if match is None:
        return None
    seconds = float(match[1]) * _SECONDS[match[2]] if match[1] else 0
    return timedelta(seconds=seconds) if seconds <= _LONGEST_SECONDS else None


def parse_seconds(value: float | str, option: str) -> float:
    """Parse a time above zero. A number without a unit is seconds."""
    duration = parse_duration(str(value))
    with suppress(ValueError):
        seconds = duration.total_seconds() if duration else float(str(value))
        if 0 < seconds <= _LONGEST_SECONDS:
            return seconds
    raise OptionError(option, f"takes a time above zero, such as 30s or 5m, not {shown(str(value))}.")


def parse_pause(value: float | str) -> float:
    """Parse the time between two commits. A number without a unit is seconds."""
    duration = parse_duration(str(value))
    with suppress(ValueError):
        seconds = float(str(value)) if duration is None else duration.total_seconds()
        if 0 <= seconds <= _LONGEST_PAUSE:
            return seconds
    raise OptionError("pause", f"takes a time of up to 10m, such as 50ms or 2s, not {shown(str(value))}.")


def parse_size(size: int | str) -> int:
    """Parse a memory limit, and return it in bytes."""
    if match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmgt])(i?)b?|b)?", str(size).strip().lower()):
        power = " kmgt".index(match[2] or " ")
        if (count := int(float(match[1]) * (1024 if match[3] else 1000) ** power)) >= _SMALLEST_MEMORY:
            return count
    raise OptionError("memory_limit", f"takes a size from 256MB, such as 2GB, not {shown(str(size))}.")


def parse_names(value: str | Iterable[str], option: str) -> tuple[str, ...]:
    """Parse a list of distinct names, or one text in which commas separate them."""
    names: dict[str, None] = {}
    for name in map(str.strip, value.split(",") if isinstance(value, str) else value):
        if not name:
            raise OptionError(option, "has an empty name.")
        if name in names:
            raise OptionError(option, f"names {shown(name)} twice.")
        names[name] = None
    return tuple(names)


def parse_decimal_mark(value: str) -> str:
    if value not in (".", ","):
        raise OptionError("decimal", f"takes '.' or ',', not {shown(str(value))}.")
    return value


@frozen
class WholeNumber:
    """The range of an option's number."""

    least: int | None
    most: int | None = None
    hint: str = ""  # added to the error for a number that is too large

    def parse(self, value: int | str, option: str, otherwise: str = "") -> int:
        """`otherwise` names what the option takes besides a number."""
        what = "a whole number" if self.least is None else f"a whole number from {self.least}"
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", text := str(value).strip()):
            raise OptionError(option, f"takes {what}{otherwise}, not {shown(str(value))}.")
        number = int(text)
        if self.least is not None and number < self.least:
            raise OptionError(option, f"takes {what}{otherwise}, not {number}.")
        if self.most is not None and number > self.most:
            raise OptionError(option, f"takes at most {self.most}." + self.hint)
        return number


POSITIVE = WholeNumber(1)
FOOTER_ROWS = WholeNumber(0, 10_000)
