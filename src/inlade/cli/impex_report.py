"""What `inlade impex` prints of files that it does not run."""

from collections.abc import Sequence
from pathlib import Path

from inlade.cli import terminal
from inlade.impex.language.checking import report
from inlade.impex.language.syntax import ImpexFile
from inlade.mapping.casts.misfit import counted


def check(files: Sequence[ImpexFile], as_json: bool) -> int:
    """Returns the exit status."""
    if as_json:
        terminal.out_json(report(files))
    for file in () if as_json else files:
        kinds = {"error": file.errors, "unsupported": file.unsupported, "warning": file.warnings}
        notes = sorted((note.line, kind, note.message) for kind, own in kinds.items() for note in own)
        lines = [f"{file.path}: {counted(file.headers, 'header')}, {counted(file.rows, 'row')}"]
        lines += [f"  line {line}, {kind}: {message}" for line, kind, message in notes]
        terminal.out(*map(terminal.printable, lines))
    return int(any(file.errors for file in files))


def scaffold(
    files: Sequence[ImpexFile], dialect: str | None, into: str | None, out: Path | None, as_json: bool
) -> int:
    raise NotImplementedError
