"""Any text as a key, a value or a comment of a project file, which reads it back as that text."""

import os
import re
import textwrap
from pathlib import Path

_PLAIN = re.compile(r"(?:[A-Za-z_/]|\.\.?/)[\w./-]*", re.ASCII)
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_COMMENT_WIDTH = 100


def key(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _RESERVED:
        return text
    return '"' + _printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def value(text: str) -> str:
    """Unlike a key, a value is searched for variables."""
    return key(text.replace("${", "$${"))


def values(texts: list[str] | tuple[str, ...]) -> str:
    return f"[{', '.join(map(value, texts))}]"


def name_part(name: str) -> str:
    """One part of a dotted name."""
    return name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"'


def comment(text: str) -> list[str]:
    return [
        f"# {line}"
        for paragraph in text.split("\n")
        for line in textwrap.wrap(
            _printable(paragraph), _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False
        )
    ]


def path_from(folder: Path, path: Path) -> str:
    """Relative to the project's folder, unless it was given as an absolute path outside it."""
    real = path.parent.resolve() / path.name
    if path.is_absolute() and not real.is_relative_to(folder):
        return str(real)
    relative = os.path.relpath(real, folder)
    return f"./{relative}" if relative[0] == "~" or relative[0].isspace() else relative


def _printable(text: str) -> str:
    """Python's escapes are also YAML's."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
