"""Parses a file as YAML, and gives advice for common mistakes."""

from pathlib import Path

import webencodings
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import Node
from ruamel.yaml.reader import ReaderError

_MOST_BYTES = 1 << 20

_QUOTE_IT = "Put the value in quotes."
_BLOCK = "A value that starts with | or > needs quotes, and one that starts with a quote must end with it."
_INDENTATION = "Check the indentation, and that each key has a colon and a space after it."

# By how the parser's own message starts. That message is not passed on: it may quote part of a password.
_ADVICE = {
    "found character '\\t'": "A tab cannot stand here. Use spaces.",
    "found character": f"A value cannot start with %, @ or a backtick. {_QUOTE_IT}",
    "found undefined alias": "No anchor above has this name. A value that starts with * needs quotes.",
    "expected alphabetic or numeric": f"A value cannot start with * or &. {_QUOTE_IT}",
    "found unknown escape": "Within double quotes a backslash starts an escape. Use single quotes.",
    "expected escape sequence": "Within double quotes a backslash starts an escape. Use single quotes.",
    "found unexpected end of stream": "A quote is never closed.",
    "found unexpected document": "A quote is never closed.",
    "but found another document": "A second document starts here. Remove the ---, or use `include`.",
    "expected chomping": _BLOCK,
    "expected indentation": _BLOCK,
    "expected a comment": _BLOCK,
    "mapping values are not allowed": f"{_INDENTATION} A value with a colon and a space needs quotes.",
    "could not find expected ':'": _INDENTATION,
    "expected <block end>": f"{_INDENTATION} A value that starts with a quote must end with it.",
    "expected ',' or": "Close each bracket and brace. Within them, put ${VAR} or bracketed text in quotes.",
}
_OTHERWISE = "Check the indentation, and put a value that starts with punctuation in quotes."


class UnreadableError(Exception):
    """A file cannot be parsed at all."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def parse(path: Path) -> Node | None:
    """Return the file's nodes, which unlike loaded values keep their lines and their spelling."""
    text = _text_of(path)
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False  # YAML lets an anchor's name be used again
    try:
        node: Node | None = yaml.compose(text)
    except ReaderError as error:
        raise UnreadableError(
            text.count("\n", 0, error.position) + 1,
            f"YAML does not allow the character U+{error.character:04X}. "
            "Remove it, and save the file as UTF-8.",
        ) from None
    except MarkedYAMLError as error:
        raise _explained(error) from None
    except RecursionError:
        raise UnreadableError(1, "The file is nested too deeply.") from None
    except (AssertionError, OverflowError, ValueError):
        # The parser fails so, without a line, on %YAML 1.3 and on escapes past the end of Unicode.
        raise UnreadableError(1, "This is not YAML 1.2. Check any %YAML line and \\U escape.") from None
    return node


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UnreadableError(1, f"The file cannot be read: {error.strerror}.") from None
    if len(data) > _MOST_BYTES:
        raise UnreadableError(1, "The file is larger than 1 MB. Split it with `include`.")
    try:
        return str(webencodings.decode(data, "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableError(line, "This line is not UTF-8. Save the file as UTF-8.") from None


def _explained(error: MarkedYAMLError) -> UnreadableError:
    problem = error.problem or ""
    advice = next((text for start, text in _ADVICE.items() if problem.startswith(start)), _OTHERWISE)
    # These are noticed only further down, so the line that matters is where the thing began.
    noticed_late = problem.startswith(("found unexpected", "could not find", "expected ',' or"))
    mark = error.context_mark if noticed_late and error.context_mark else error.problem_mark
    return UnreadableError(mark.line + 1 if mark else 1, f"This is not valid YAML. {advice}")
