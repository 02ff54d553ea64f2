"""The date or sequence number in a file's name, which says where it stands among files like it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from inlade.model.file_names import compiled

_YEAR = "(?:19|20)[0-9]{2}"
_HOUR, _SIXTIETH = "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
# Four bare digits after a date may be a branch's number, and 03-04-2027 has two readings.
_DATE = re.compile(
    rf"""
    (?<![0-9])
    (?: (?P<year>{_YEAR}) (?P<mark>[-_./]?) (?P<month>[0-9]{{2}}) (?P=mark) (?P<day>[0-9]{{2}})
      | (?P<dotted>[0-9]{{2}}\.[0-9]{{2}}\.{_YEAR}) )
    (?P<time> t? {_HOUR} {_SIXTIETH} (?:{_SIXTIETH})?
            | [-_ ] {_HOUR} {_SIXTIETH} {_SIXTIETH}
            | [-_ t] {_HOUR} (?:[-_.:]{_SIXTIETH}){{1,2}} )?
    (?![0-9])
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class FileStamp:
    name: str
    series: str  # the name without its date and sequence number, which files that are alike share
    rank: tuple[int, ...]  # higher for a newer file


def stamp_of(name: str, patterns: Iterable[str] = ()) -> FileStamp | None:
    """None unless the name has a full date, or one of the patterns finds its {sequence}."""
    folder, slash, own = name.lower().rpartition("/")
    dates: list[int] = []
    sequence: list[int] = []
    for pattern in (pattern for pattern in patterns if "{sequence}" in pattern):
        if found := compiled(pattern).fullmatch(own):
            sequence = [int(found["sequence"])]
            own = f"{own[: found.start('sequence')]}{{sequence}}{own[found.end('sequence') :]}"
            break

    def take_date(found: re.Match[str]) -> str:
        parts = found["dotted"].split(".")[::-1] if found["dotted"] else found.group("year", "month", "day")
        with suppress(ValueError):
            day = date(*map(int, parts))
            dates.extend([day.toordinal(), int(re.sub("[^0-9]", "", found["time"] or "").ljust(6, "0"))])
            return "{date}"
        return found[0]

    series = _DATE.sub(take_date, folder + slash + own)
    return FileStamp(name, series, (*dates, *sequence)) if dates or sequence else None


def newest_of_each_series(names: Iterable[str], patterns: Iterable[str] = ()) -> dict[str, FileStamp]:
    newest: dict[str, FileStamp] = {}
    for stamp in filter(None, (stamp_of(name, patterns) for name in names)):
        if stamp.series not in newest or stamp.rank >= newest[stamp.series].rank:
            newest[stamp.series] = stamp
    return newest
