"""The options of `inlade.load`, which are those of `inlade load`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypedDict

from inlade.errors import OptionError
from inlade.model.results import Progress

DEFAULT_MEMORY = "1GB"
_SMALLEST_MEMORY = 256 * 10**6
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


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
    bulk_fk_check: bool
    atomic: bool
    ledger: str
    memory_limit: int | str
    lock_timeout: float
    format: str
    delimiter: str
    quote: str
    encoding: str
    header_row: int
    column_names: str | Sequence[str]
    sheet: str | int
    records: str
    widths: str | Sequence[str | int]
    http_headers: Mapping[str, str]
    known_hosts: str | os.PathLike[str]
    ssh_key: str | os.PathLike[str]
    null: str | Sequence[str]
    decimal: str
    thousands: str
    date_format: str
    timezone: str
    verbatim: bool
    keep_totals: bool
    strict: bool
    progress: Callable[[Progress], None]


def parse_duration(text: str) -> timedelta | None:
    """None unless it is a number with a unit, or 0."""
    match = re.fullmatch(r"(?a)0|(\d{1,9}(?:\.\d{1,9})?) *(ms|s|m|h|d)", text.strip().lower())
    if match is None:
        return None
    seconds = float(match[1]) * _SECONDS[match[2]] if match[1] else 0
    return timedelta(seconds=seconds) if seconds <= 100 * 365 * _SECONDS["d"] else None


def parse_size(size: int | str) -> int:
    """A memory limit, in bytes."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmgt])(i?)b?|b)?", str(size).strip().lower())
    if match is None:
        raise OptionError("memory_limit", f"takes a size such as 500MB or 2GB, not {size!r}.")
    power = " kmgt".index(match[2] or " ")
    count = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    if count < _SMALLEST_MEMORY:
        raise OptionError("memory_limit", f"must be at least 256MB, not {size}.")
    return count
