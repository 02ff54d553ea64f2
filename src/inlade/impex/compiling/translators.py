"""What stands for a column's Java classes: the two that read files, and the binding's functions."""

import re
from collections.abc import Callable
from pathlib import Path

from inlade.errors import HookError, InladeError, Reject
from inlade.formats.value_text import value_text
from inlade.impex.binding import Binding, Translator, Treatment
from inlade.impex.compiling.scalars import Typed
from inlade.impex.faults import HeaderError, LineError
from inlade.impex.language.syntax import FILE_TRANSLATORS, Attribute, short_name
from inlade.messages import Message, Option, advice

MOST_FILE_BYTES = 100 << 20

# As in `jar:com.shop.Setup&/images/a.png`: where the platform would look, before the path itself.
_LOCATOR = re.compile(r"(?:jar|file):(?:[\w.$]+&)?", re.IGNORECASE)

Step = Callable[[str], object]


class Translation:
    """The steps that a column's cells go through before they are read."""

    def __init__(self, attribute: Attribute, binding: Binding) -> None:
        self.is_ignored = False
        self.reads_files = False
        self._steps: list[Step] = []
        for java_class in classes_of(attribute):
            bound = binding.translator(java_class)
            if isinstance(bound, Treatment):
                self.is_ignored |= bound is Treatment.IGNORE
            elif bound:
                self._steps.append(_calling(bound, java_class, dict(attribute.modifiers.pairs)))
            elif short_name(java_class) in FILE_TRANSLATORS:
                self._steps.append(_reading(binding.files, java_class))
                self.reads_files = True
            else:
                raise HeaderError(
                    f"{java_class} is a Java class. Under `translators` in a binding, give "
                    f"{short_name(java_class)} a Python function, `text` or `ignore`."
                )

    def __bool__(self) -> bool:
        return bool(self._steps)

    def cell(self, cell: str, holds_bytes: bool) -> str:
        for step in self._steps:
            cell = _as_cell(step(cell), holds_bytes) if cell else cell
        return cell


def classes_of(attribute: Attribute) -> list[str]:
    return [name for each in ("celldecorator", "translator") if (name := attribute.modifiers.get(each))]


def _as_cell(value: object, holds_bytes: bool) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if not isinstance(value, bytes):
        return Typed(value_text(value))
    if holds_bytes:
        return Typed("\\x" + value.hex())
    try:
        return Typed(value.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise LineError("the file is not UTF-8 text, and the column holds no bytes") from None


def _calling(function: Translator, java_class: str, modifiers: dict[str, str]) -> Step:
    def step(cell: str) -> object:
        try:
            return function(cell, modifiers)
        except Reject as reject:
            raise LineError(str(reject)) from None
        except InladeError:
            raise
        except Exception as error:
            raise HookError(
                f"The function for {short_name(java_class)} raised {type(error).__name__} on {cell[:60]!r}: "
                f"{error}\nTo reject only the line, raise inlade.Reject."
            ) from error

    return step


def _reading(folder: Path | None, java_class: str) -> Step:
    if folder is None:
        setting = Message("--files or `files`", "`files`", options=[Option("files")])  # a binding has it too
        raise HeaderError(
            advice(
                "{} reads files. Name the folder that holds them, with {}.", short_name(java_class), setting
            )
        )
    if not folder.is_dir():
        raise HeaderError(f"{short_name(java_class)} reads files from {folder}, which is not a folder.")
    root = folder.resolve()

    def step(cell: str) -> bytes:
        found = _LOCATOR.match(cell)
        name = cell[found.end() if found else 0 :].replace("\\", "/")
        try:
            path = Path(name).resolve()
            if not (name.startswith("/") and path.is_relative_to(root)):
                path = (root / name.lstrip("/")).resolve()
            if not path.is_relative_to(root):
                raise LineError("names a file outside the folder of files")
            if not path.is_file():
                raise LineError("there is no such file in the folder of files")
            if path.stat().st_size > MOST_FILE_BYTES:
                raise LineError(f"the file is larger than {MOST_FILE_BYTES >> 20} MB")
            return path.read_bytes()
        except (OSError, ValueError, RuntimeError) as error:  # the last is a circle of links
            raise LineError(f"the file cannot be read: {getattr(error, 'strerror', None) or error}") from None

    return step
