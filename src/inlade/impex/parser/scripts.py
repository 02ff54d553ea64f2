"""Reads the few script statements that Inlade understands. None is ever run as code."""

import logging
import re
from dataclasses import dataclass

from inlade.impex.parser.syntax import Malformed, excerpt

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_CALL = re.compile(
    rf'[\s;]*+impex\s*\.\s*(\w+)\s*\(((?:{_STRING}|[^"()]++|\((?:{_STRING}|[^"()]++)*+\))*+)\)'
)
_TEXT = re.compile(rf"{_STRING}(?:\s*\+\s*{_STRING})*+")
_ESCAPE = re.compile(r"\\(.)")
_ENGINE = re.compile(r"\s*(?:groovy|bsh|beanshell|javascript)%", re.IGNORECASE)
_CONDITION = re.compile(r"\s*(if\s*:|endif\b)", re.IGNORECASE)
_LOCALE_CLASS = r"(?:java\.util\.)?Locale"
_LOCALE_CONSTANT = re.compile(rf"{_LOCALE_CLASS}\.(\w+)")
_LOCALE_BUILT = re.compile(
    rf'(?:new\s+{_LOCALE_CLASS}|{_LOCALE_CLASS}\.(?:of|forLanguageTag))\s*\(\s*"([a-zA-Z]{{2,3}})'
    r'(?:(?:[-_]|"\s*,\s*")([a-zA-Z]{2}|))?"\s*\)'
)
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_LOCALES = {
    "ENGLISH": "en",
    "US": "en_US",
    "UK": "en_GB",
    "CANADA": "en_CA",
    "ROOT": "en",
    "GERMAN": "de",
    "GERMANY": "de_DE",
    "FRENCH": "fr",
    "FRANCE": "fr_FR",
    "CANADA_FRENCH": "fr_CA",
    "ITALIAN": "it",
    "ITALY": "it_IT",
    "JAPANESE": "ja",
    "JAPAN": "ja_JP",
    "KOREAN": "ko",
    "KOREA": "ko_KR",
    "CHINESE": "zh",
    "CHINA": "zh_CN",
    "PRC": "zh_CN",
    "SIMPLIFIED_CHINESE": "zh_CN",
    "TAIWAN": "zh_TW",
    "TRADITIONAL_CHINESE": "zh_TW",
}


@dataclass(frozen=True)
class Script:
    locale: str | None
    messages: tuple[tuple[int, str], ...]  # each with its level
    rest: str  # what is not understood


def condition_step(code: str) -> int:
    """Return 1 for `if:`, -1 for `endif:`, and otherwise 0."""
    match = _CONDITION.match(code, _start(code))
    return 0 if not match else -1 if match[1].lower() == "endif" else 1


def read_script(code: str) -> Script:
    """`code` is what follows `#%`."""
    locale = None
    messages = []
    at = _start(code)
    while call := _CALL.match(code, at):
        method, argument = call[1], call[2].strip()
        if method == "setLocale" and (named := _locale(argument)):
            locale = named
        elif method in _LEVELS and _TEXT.fullmatch(argument):
            text = "".join(string[1:-1] for string in re.findall(_STRING, argument))
            messages.append((_LEVELS[method], _ESCAPE.sub(_unescaped, text)))
        elif method != "enableCodeExecution" or argument not in ("true", "false"):
            break
        at = call.end()
    rest = re.sub(r"\A(?:[\s;]++|//.*+)*+", "", code[at:]).rstrip()
    if re.search(r"\bsetLocale\s*\(", rest):
        # Were it only unsupported, it could be skipped, and every number below would be misread.
        raise Malformed(
            f"The locale cannot be told from {excerpt(rest)}. Put it on a line of its own, as "
            'impex.setLocale(Locale.GERMAN) or impex.setLocale(new Locale("de", "CH")).'
        )
    return Script(locale, tuple(messages), rest)


def _start(code: str) -> int:
    engine = _ENGINE.match(code)
    return engine.end() if engine else 0


def _locale(argument: str) -> str | None:
    if constant := _LOCALE_CONSTANT.fullmatch(argument):
        return _LOCALES.get(constant[1])
    if built := _LOCALE_BUILT.fullmatch(argument):
        return built[1].lower() + (f"_{built[2].upper()}" if built[2] else "")
    return None


def _unescaped(escape: re.Match[str]) -> str:
    return {"n": "\n", "t": "\t"}.get(escape[1], escape[1])
