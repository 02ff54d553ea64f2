"""Reads what stands around a number: a currency, a percent sign, accounting brackets or a closing minus.

A column has many numbers but few such affixes, so Arrow splits the cells and each affix is parsed once.
"""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.typed_cells import Cast, Outcome
from inlade.messages import advice, spell
from inlade.model.arrays import concat, keep_where, null_where, slice_bytes, string, strings
from inlade.model.currencies import MIXED, currency_of, is_also_unit, may_be_same, stands_for
from inlade.model.tables import ColumnType, Kind

_ANY_DECIMAL = ColumnType(Kind.DECIMAL, "numeric")
_DIGITS = r"[0-9](?:[0-9.,'\x{2019}\pZ]*[0-9])?(?:[eE][+-]?[0-9]+)?"
_PARTS = rf"^(?P<before>[^0-9]{{0,40}})(?:(?P<digits>{_DIGITS})(?P<after>[^0-9]{{0,40}}))?$"
_NUMBER = "0"  # stands for the digits in an affix

# Direction marks surround the signs of right-to-left locales. Word processors turn a minus into a dash.
_PLAIN_CHARACTERS = str.maketrans(
    dict.fromkeys("\u061c\u200e\u200f") | dict.fromkeys("\u2212\u2013\u2014", "-") | {"\uff05": "%"}
)
_NO_CENTS = re.compile(r"0(?:([.,])--?|:-)")
_TOKEN = re.compile(r"[-+()%0]|[^-+()%0\s]+")
# The order of the tokens, in which `u` is the unit: a currency or a percent sign.
_POSITIVE = re.compile(r"\+?u?0|u\+0|\+?0u")
_NEGATIVE = re.compile(r"-u?0|u-0|-0u|u?0-|0-u|0u-|\(u?0\)|\(0u\)|u\(0\)|\(0\)u")

_NO_PERCENT_SIGN = "has no percent sign, unlike others in its column; write one"
_NEEDS_PERCENT = advice(
    "a percentage; give {percent:fraction} to load 12.5% as 0.125, or {percent:points} to load it as 12.5"
)


class Affix(NamedTuple):
    """What a cell has besides its digits."""

    start: str = ""  # these two complete the digits to a bare number
    end: str = ""
    unit: str | None = None  # % or a currency, as it is written
    fault: str | None = None


class Amounts(NamedTuple):
    numbers: pa.Array  # the cells without their affixes; one that is no amount stays as it is
    affixes: list[Affix]
    places: pa.Array  # each cell's place in `affixes`


def split_amounts(cells: pa.Array) -> Amounts:
    parts = pc.extract_regex(cells, _PARTS)
    before, digits, after = (pc.struct_field(parts, place) for place in range(3))
    marker = pc.if_else(pc.equal(digits, string("")), string(""), string(_NUMBER))
    encoded = concat(before, marker, after).fill_null(string("")).dictionary_encode()
    known = [_affix(text) for text in encoded.dictionary.to_pylist()]
    starts = strings(affix and affix.start for affix in known).take(encoded.indices)
    ends = strings(affix and affix.end for affix in known).take(encoded.indices)
    numbers = pc.coalesce(concat(starts, digits, ends), cells)
    return Amounts(numbers, [affix or Affix() for affix in known], encoded.indices)


def cast_amounts(cells: pa.Array, type: ColumnType, spelling: Spelling, cast: Cast) -> Outcome:
    """Cast numbers that may have affixes. `cast` casts bare ones."""
    numbers, affixes, places = split_amounts(cells)
    refusals = [_why_refused(affix, spelling) for affix in affixes]
    reasons = strings(reason and spell(reason, spelling.interface) for reason in refusals).take(places)
    if spelling.has_percent_signs:
        # Zero is the same on either scale, and a word has a reason of its own.
        is_exempt = pc.invert(pc.match_substring_regex(numbers, "[1-9]"))
        reasons = null_where(pc.and_(pc.equal(reasons, string(_NO_PERCENT_SIGN)), is_exempt), reasons)
    numbers = keep_where(reasons.is_null(), numbers)
    bare = replace(spelling, has_affixes=False)
    if spelling.percent != "fraction" or all(affix.unit != "%" for affix in affixes):
        texts, failures = cast(numbers, type, bare)
        return texts, _first_reasons(reasons, failures)
    is_percent = pc.equal(strings(affix.unit or "" for affix in affixes), string("%")).take(places)
    texts, failures = cast(null_where(is_percent, numbers), type, bare)
    points, unread = cast(keep_where(is_percent, numbers), _ANY_DECIMAL, bare)
    plain = replace(bare, decimal=".", thousands="", doubted="")
    fractions, unfit = cast(_hundredths(points), type, plain)
    return pc.coalesce(texts, fractions), _first_reasons(reasons, failures, unread, unfit)


def is_in_currency(sign: str, spelling: Spelling) -> bool:
    if spelling.currency is not None:
        return stands_for(sign, spelling.currency)
    return currency_of(sign) == spelling.found_currency and not is_also_unit(sign)


@lru_cache(maxsize=1024)
def _affix(text: str) -> Affix | None:
    """Parse a cell whose digits have been replaced by one zero. Return None if it is no amount."""
    text = text.translate(_PLAIN_CHARACTERS).strip()
    if _NUMBER not in text:
        # The accounting format of spreadsheets writes zero as `$ -`. A dash alone may also mean no value.
        sign = text.strip("-").strip()
        return Affix("0", unit=sign) if text.count("-") == 1 and currency_of(sign) else None
    start = end = ""
    if no_cents := _NO_CENTS.search(text):
        text, end = text.replace(no_cents[0], _NUMBER), f"{no_cents[1]}00" if no_cents[1] else ""
    before, _, after = text.partition(_NUMBER)
    if before.endswith((".", ",")) and not currency_of(_TOKEN.findall(before)[-1]):
        before, start = before[:-1], f"0{before[-1]}"
        # `USD.50` may be fifty, and the Swiss `Fr. -.50` is not negative.
        if before[-1:].isalpha() or re.search(r"(?i)(?:fr\.?|chf)\s*-$", before):
            return None
    tokens = _TOKEN.findall(f"{before}{_NUMBER}{after}")
    if tokens[-1].upper().rstrip(".") in ("CR", "DR"):
        return Affix(fault="has CR or DR, whose sign depends on the account; write a minus sign or none")
    units = [token for token in tokens if token not in "-+()0"]
    order = "".join("u" if token in units else token for token in tokens)
    if len(units) == 2 and (code := _code_beside_sign(*units)):  # as in $5.00 USD
        order, units = "".join(order.rsplit("u", 1)), [code]
    unit = units[0] if units else None
    if unit is None and any(map(str.isspace, text)) and "(" not in text:
        return None  # `- 5` may be an item of a list
    if unit not in (None, "%") and not currency_of(str(unit)):
        return None
    if _NEGATIVE.fullmatch(order):
        return Affix(f"-{start}", end, unit)
    return Affix(start, end, unit) if _POSITIVE.fullmatch(order) else None


def _code_beside_sign(one: str, other: str) -> str | None:
    for sign, code in ((one, other), (other, one)):
        if sign != code and currency_of(code) and stands_for(sign, str(currency_of(code))):
            return code
    return None


def _why_refused(affix: Affix, spelling: Spelling) -> str | None:
    if affix.fault:
        return affix.fault
    if affix.unit == "%":
        return None if spelling.percent else _NEEDS_PERCENT
    if spelling.has_percent_signs:
        return _NO_PERCENT_SIGN
    if affix.unit is None or is_in_currency(affix.unit, spelling):
        return None
    own, column = str(currency_of(affix.unit)), spelling.currency or spelling.found_currency
    if spelling.currency is None and is_also_unit(affix.unit):
        return advice("not a number; if {} is its currency, set {currency} to {}", affix.unit, own)
    if column is None:
        return advice("in {}; give {currency} if the whole column is", own)
    if column == MIXED:
        return advice("in {}, and no one currency prevails in the column; give {currency}", own)
    reason = f"in {own}, but the column is in {column}"
    if may_be_same(own, column):
        return reason + advice("; if they are the same, give {currency} its code")
    return reason


def _hundredths(numbers: pa.Array) -> pa.Array:
    """Move the point of plain numbers two places to the left."""
    parts = pc.extract_regex(numbers, r"^(?P<sign>-?)(?P<whole>\d+)\.?(?P<fraction>\d*)$")
    sign, whole, fraction = (pc.struct_field(parts, place) for place in range(3))
    whole = pc.ascii_lpad(whole, 3, "0")
    return concat(sign, slice_bytes(whole, 0, -2), ".", pc.utf8_slice_codeunits(whole, -2), fraction)


def _first_reasons(*reasons: pa.Array | None) -> pa.Array | None:
    given = [part for part in reasons if part is not None and part.null_count < len(part)]
    return pc.coalesce(*given) if given else None
