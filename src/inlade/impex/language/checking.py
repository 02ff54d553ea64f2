"""What `inlade impex --check` says of files, as plain data."""

from collections.abc import Sequence
from typing import Any

from inlade.impex.language.syntax import ImpexFile, Note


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
