"""Turns a --date-format into a pattern, since `strptime` would follow the process's locale."""

import re
from enum import Enum
from functools import cache

from inlade.errors import OptionError, UsageError
from inlade.mapping.casts.zones import OFFSET
from inlade.model.frozen import frozen

FLAGS = re.ASCII | re.IGNORECASE

_MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
MONTHS = {name[:n]: i for i, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 9)} | {"sept": 9}
WEEKDAYS = {name[:n]: i for i, name in enumerate(_WEEKDAY_NAMES.split()) for n in (3, 9)}
WEEKDAYS |= {"tues": 1, "thur": 3, "thurs": 3}

MONTH_NAME = rf"(?P<month>{'|'.join(MONTHS)})"
WEEKDAY = rf"(?P<weekday>{'|'.join(WEEKDAYS)})"
_HALF = r"(?P<half>[ap])\.?m\.?"
CLOCK = (
    r"(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?= ?[ap]\.?m))"
    rf"(?: ?{_HALF})?(?: ?(?P<offset>{OFFSET}))?"
)
THEN_CLOCK = rf"(?:(?:t|,? (?:at )?){CLOCK})?"

# Each directive's field, and its fewest and most digits.
_NUMBERS = {
    "Y": ("year", 4, 4),
    "y": ("year", 2, 2),
    "m": ("month", 1, 2),
    "d": ("day", 1, 2),
    "j": ("yearday", 1, 3),
    "H": ("hour", 1, 2),
    "I": ("hour", 1, 2),
    "M": ("minute", 1, 2),
    "S": ("second", 1, 2),
}
_OTHERS = {
    "b": MONTH_NAME,
    "a": WEEKDAY,
    "f": r"(?P<fraction>\d+)",
    "p": _HALF,
    "z": rf"(?P<offset>{OFFSET})",
    "%": "%",
}
_SYNONYMS = {
    "B": "%b",
    "h": "%b",
    "A": "%a",
    "e": "%d",
    "k": "%H",
    "l": "%I",
    "P": "%p",
    "Z": "%z",
    "F": "%Y-%m-%d",
    "D": "%m/%d/%y",
    "T": "%H:%M:%S",
    "R": "%H:%M",
}

# The DD/MM/YYYY style, in any letter case. The first that matches wins.
_PICTURES = {
    "yyyy": "%Y",
    "yy": "%y",
    "month|mon|m{3,4}": "%b",
    "mi|(?<=h)mm|(?<=h[:.])mm|(?<=24[:.])mm": "%M",
    "mm?": "%m",
    "d{3,4}|e{3,4}": "%a",
    "dd?": "%d",
    "hh24|hh12|hh?": "%H",
    "(?<=s[.,])(?:s+|f+)": "%f",
    "ss?": "%S",
    "am/pm|am|pm|tt|a": "%p",
    "z+|x+": "%z",
    "'t'|t": "T",
}


class Serial(Enum):
    """The formats in which a time is a number."""

    SECONDS = "epoch"
    MILLISECONDS = "epoch-ms"
    EXCEL = "excel"


@frozen
class DateFormat:
    pattern: re.Pattern[str] | None  # None for a bare order
    order: str | None  # of day, month and year, where all three are numbers
    short_years: bool  # two-digit years are expected
    serial: Serial | None = None


@cache
def compile_format(date_format: str) -> DateFormat:
    if date_format.lower() in ("dmy", "mdy", "ymd"):
        return DateFormat(None, date_format.lower(), short_years=True)
    if date_format.lower() in (serial.value for serial in Serial):
        return DateFormat(None, None, short_years=False, serial=Serial(date_format.lower()))
    spelled = " ".join(date_format.split())
    if "%" not in spelled:
        spelled = _from_picture(spelled, date_format)
    spelled = re.sub(r"%[-#:]?(.)", lambda match: _SYNONYMS.get(match[1], "%" + match[1]), spelled)
    spelled = re.sub(r"(?<=%[MSf])( ?)(?:Z|UTC|GMT)$", r"\1%z", spelled)
    tokens = re.findall(r"%.?|.", spelled)
    letters = "".join(token[1:] for token in tokens)
    _check_fields(letters, date_format)
    pattern = "".join(_token_pattern(tokens, place, date_format) for place in range(len(tokens)))
    if not set(letters) & set("HIz"):
        pattern += THEN_CLOCK  # one format serves a feed's dates and its timestamps
    order = re.sub("[^dmy]", "", letters.replace("Y", "y"))
    return DateFormat(re.compile(pattern, FLAGS), order if len(order) == 3 else None, "y" in letters)


def _from_picture(picture: str, date_format: str) -> str:
    directives = list(_PICTURES.values())

    def directive(match: re.Match[str]) -> str:
        if match.lastindex is None:
            raise _bad_format(date_format, f"{match[0]!r} stands for nothing")
        return directives[match.lastindex - 1]

    spelled = re.sub("".join(f"({part})|" for part in _PICTURES) + "[a-z]", directive, picture, flags=FLAGS)
    return spelled.replace("%H", "%I") if "%p" in spelled else spelled


def _check_fields(letters: str, date_format: str) -> None:
    if unknown := set(letters) - {*_NUMBERS, *_OTHERS}:
        raise _bad_format(date_format, f"%{min(unknown)} is not supported")
    date = "".join(sorted(re.sub("[^ymdj]", "", letters.replace("Y", "y").replace("b", "m"))))
    clock = re.sub("[^HMSf]", "", letters.replace("I", "H"))
    if date not in ("dmy", "my", "jy") and (date or not clock):
        raise _bad_format(date_format, "it needs a year, a month and a day, once each")
    if not "HMSf".startswith(clock):
        raise _bad_format(date_format, "a time needs its hour, minute and second in that order")
    if ("I" in letters) != ("p" in letters):
        raise _bad_format(date_format, "%I and %p go together")
    if any(letters.count(letter) > 1 for letter in "apz"):
        raise _bad_format(date_format, "it repeats a field")


def _token_pattern(tokens: list[str], place: int, date_format: str) -> str:
    token = tokens[place]
    if token == "%":
        raise _bad_format(date_format, "it ends in %")
    if token[1:] not in _NUMBERS:
        return _OTHERS.get(token[1:]) or re.escape(token)
    name, fewest, most = _NUMBERS[token[1:]]
    if sum(near[1:] in _NUMBERS for near in tokens[max(place - 1, 0) : place + 2]) > 1:
        fewest = most  # or 1112027 could be split in two ways
    return rf"(?P<{name}>\d{{{fewest},{most}}})"


def _bad_format(date_format: str, why: str) -> UsageError:
    return OptionError(
        "date_format",
        f"{date_format!r} cannot be used: {why}. "
        "Write it like %d/%m/%Y or DD/MM/YYYY, or give dmy, mdy, ymd, epoch, epoch-ms or excel.",
    )
