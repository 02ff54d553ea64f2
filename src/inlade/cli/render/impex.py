"""Prints what `inlade impex` finds with `--check` and `--scaffold`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from inlade.cli import terminal
from inlade.errors import StorageError, UsageError, counted
from inlade.impex.parser.syntax import ImpexFile, Note

logger = logging.getLogger("inlade")


def report(files: Sequence[ImpexFile]) -> dict[str, Any]:
    return {
        "files": [
            {
                "path": file.path,
                "headers": file.headers,
                "rows": file.rows,
                "errors": _listed(file.errors),
                "unsupported": _listed(file.unsupported),
            }
            for file in files
        ]
    }


def _listed(notes: Sequence[Note]) -> list[dict[str, Any]]:
    return [{"line": note.line, "message": note.message} for note in notes]


def check(files: Sequence[ImpexFile], as_json: bool) -> int:
    """Print each file's problems, and return the exit status."""
    if as_json:
        terminal.out_json(report(files))
    for file in () if as_json else files:
        kinds = {"error": file.errors, "unsupported": file.unsupported, "warning": file.warnings}
        notes = sorted((note.line, kind, note.message) for kind, of_kind in kinds.items() for note in of_kind)
        lines = [f"{file.path}: {counted(file.headers, 'header')}, {counted(file.rows, 'row')}"]
        lines += [f"  line {line}, {kind}: {message}" for line, kind, message in notes]
        terminal.out(*map(terminal.printable, lines))
    return int(any(file.errors for file in files))


def scaffold(files: Sequence[ImpexFile], dialect: str, out: Path | None, as_json: bool) -> int:
    """Print or save the proposed schema and binding, and return the exit status."""
    from inlade.impex.scaffold.proposal import propose

    errors = [f"{file.path}, line {note.line}: {note.message}" for file in files for note in file.errors]
    for error in errors:
        logger.warning("%s", error)
    proposal = propose(files, dialect)
    texts = {"schema.sql": proposal.schema, "binding.yaml": proposal.binding, "missing.impex": proposal.seed}
    if out:
        _save(texts, out)
    shown = {"schema": proposal.schema, "binding": proposal.binding, "seed": proposal.seed}
    missing = [row.as_json() for row in proposal.missing]
    lines = [f"Wrote {', '.join(texts)} to {out}."] if out else []
    for name in () if out else ("schema.sql", "binding.yaml"):
        lines += [f"==> {name} <==", *texts[name].splitlines(), ""]
    if proposal.missing:
        lines += [f"The files refer to {counted(len(proposal.missing), 'row')} that they do not define:"]
        lines += [f"  {row}" for row in proposal.missing]
    terminal.out_result(as_json, shown | {"missing": missing}, *map(terminal.printable, lines))
    return int(bool(errors))


def _save(texts: Mapping[str, str], folder: Path) -> None:
    if taken := [name for name in texts if (folder / name).exists()]:
        raise UsageError(
            f"{folder} has {', '.join(taken)} already, which you may have edited. Name another folder."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}.") from error
