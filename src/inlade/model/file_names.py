"""Matches file names to patterns, and finds the date, sequence number or language in a name."""

import fnmatch
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import lru_cache

from inlade.model.frozen import frozen

PARTS = ("sequence", "language", "date", "name")
IMPEX_SUFFIX = ".impex"
REJECTS = "rejects"
_ANY_FORMAT = r"\.(?i:[a-z]+(?:\.(?:gz|bz2|zst|xz|zip))?)\Z"
_GROUPS = {
    "{sequence}": "(?P<sequence>[0-9]+)",
    "{language}": "(?P<language>[a-z]{2,3}(?:[_-][a-z]{2,4})?)",
}
_TOKEN = re.compile(r"(\{\w*\}|(?:[*?]|\[[^\]]+\])+)")  # a name in braces, or a row of wildcards
_MAX_STARS = 3  # each multiplies the time that a mismatch takes
# The names that uploaders and editors give to a file that they are still writing or have open.
_UNFINISHED = re.compile(
    r"(?P<name>.+)\.(?:tmp|temp|part|partial|filepart|crdownload)|[.](?P<hidden>.+)|~\$.*|.*~|#.*#",
    re.IGNORECASE | re.DOTALL,
)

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


@frozen
class FileName:
    name: str
    numbers: tuple[int, ...]  # what files are ordered by
    sequence: str | None
    language: str | None

    @property
    def date(self) -> str | None:
        """The day in the name, if it has exactly one."""
        stamp = stamp_of(self.name)
        is_one = stamp is not None and stamp.series.count("{date}") == 1
        return date.fromordinal(stamp.rank[0]).isoformat() if stamp and is_one else None


def match_name(pattern: str, name: str) -> FileName | None:
    """Match a name to a pattern. Without {sequence}, its numbers are those that the wildcards matched."""
    if (match := compile_pattern(pattern).fullmatch(name)) is None:
        return None
    parts = match.groupdict()
    groups = (match[at] for at in range(1, match.re.groups + 1))
    digits = [parts["sequence"]] if "sequence" in parts else re.findall("[0-9]+", " ".join(groups))
    return FileName(
        name, tuple(map(int, digits)), digits[0] if len(digits) == 1 else None, parts.get("language")
    )


def is_unfinished(name: str) -> bool:
    """Whether the name is of an upload in progress, a hidden file or a lock file, which reading skips."""
    return _UNFINISHED.fullmatch(name) is not None


def finished_name(name: str) -> str:
    """Return what an unfinished file will be renamed to: `a.csv` for `a.csv.part`, "" for a lock file."""
    match = _UNFINISHED.fullmatch(name)
    return (match["name"] or match["hidden"] or "") if match else name


def rejects_name(name: str, of_import: str, suffix: str = ".csv") -> str:
    return f"{name}.{of_import}.{REJECTS}{suffix}"


def holds_rejected_lines(name: str) -> bool:
    """Whether this is the name of an ImpEx file in which a run has saved its rejects."""
    return name.lower().endswith(f".{REJECTS}{IMPEX_SUFFIX}")


def sent_name(name: str, of_import: str) -> str:
    """Return the name of the file that a rejects file's rows came from. Any other name is unchanged."""
    ending = re.escape(rejects_name("", of_import, "")) + _ANY_FORMAT
    while match := re.search(ending, name):
        name = name[: match.start()]
    return name


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern. A ValueError's text completes a sentence that starts with the pattern."""
    pieces = _TOKEN.split(pattern)
    tokens = pieces[1::2]
    for token in (token for token in tokens if token.startswith("{")):
        if token not in _GROUPS or tokens.count(token) > 1:
            raise ValueError(f"may hold {{sequence}} and {{language}}, once each, and not {token}.")
    if pattern.count("*") > _MAX_STARS:
        raise ValueError(f"may hold {_MAX_STARS} stars at most.")
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (_GROUPS.get(token) or _wildcards(token) for token in tokens)
    return re.compile("".join(pieces), re.IGNORECASE | re.DOTALL)


def _wildcards(token: str) -> str:
    """Translate wildcards to a regex. A star is lazy, which leaves {sequence} all its digits."""
    parts = re.findall(r"[*?]|\[[^\]]+\]", token)
    return "(" + "".join(".*?" if part == "*" else fnmatch.translate(part)[:-2] for part in parts) + ")"


@frozen
class FileStamp:
    name: str
    series: str  # the name without its date and sequence number, which files that are alike share
    rank: tuple[int, ...]  # higher for a newer file


def stamp_of(name: str, patterns: Iterable[str] = ()) -> FileStamp | None:
    """Place a file in its series. None unless its name has a full date, or a pattern's {sequence}."""
    folder, slash, base = name.lower().rpartition("/")
    dates: list[int] = []
    sequence: list[int] = []
    for pattern in (pattern for pattern in patterns if "{sequence}" in pattern):
        if match := compile_pattern(pattern).fullmatch(base):
            sequence = [int(match["sequence"])]
            base = f"{base[: match.start('sequence')]}{{sequence}}{base[match.end('sequence') :]}"
            break

    def take_date(match: re.Match[str]) -> str:
        parts = match["dotted"].split(".")[::-1] if match["dotted"] else match.group("year", "month", "day")
        with suppress(ValueError):
            day = date(*map(int, parts))
            dates.extend([day.toordinal(), int(re.sub("[^0-9]", "", match["time"] or "").ljust(6, "0"))])
            return "{date}"
        return match[0]

    series = _DATE.sub(take_date, folder + slash + base)
    return FileStamp(name, series, (*dates, *sequence)) if dates or sequence else None


def newest_of_each_series(names: Iterable[str], patterns: Iterable[str] = ()) -> dict[str, FileStamp]:
    newest: dict[str, FileStamp] = {}
    for stamp in filter(None, (stamp_of(name, patterns) for name in names)):
        if stamp.series not in newest or stamp.rank >= newest[stamp.series].rank:
            newest[stamp.series] = stamp
    return newest
