"""Writes names, values and comments as a project file reads them back."""

import re
import textwrap
from collections.abc import Sequence

from inlade.model.tables import TableName

CONNECTION = "db"

_PLAIN = re.compile(r"(?:[A-Za-z_/]|\.\.?/)[\w./-]*", re.ASCII)
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_COMMENT_WIDTH = 100


def indented(lines: list[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]


def yaml_key(text: str) -> str:
    """Quote the text as need be, so that the project file reads it back unchanged."""
    if _PLAIN.fullmatch(text) and text.lower() not in _RESERVED:
        return text
    return '"' + _printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def yaml_value(text: str) -> str:
    """Unlike a key, a value is searched for variables."""
    return yaml_key(text.replace("${", "$${"))


def yaml_list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(yaml_value, texts))}]"


def name_part(name: str) -> str:
    """One part of a dotted name."""
    return name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"'


def comment(text: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for paragraph in text.split("\n") for line in wrapper.wrap(_printable(paragraph))]


def _printable(text: str) -> str:
    """Python's escapes are also YAML's."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def into_line(table: TableName) -> str:
    parts = map(name_part, filter(None, [table.schema, table.name]))
    return f"into: {yaml_value('.'.join([CONNECTION, *parts]))}"
