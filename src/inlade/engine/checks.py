"""The part of `inlade check` that asks the state: whether a paused plan has been renamed."""

from contextlib import suppress
from pathlib import Path

from inlade.engine.board import looking
from inlade.engine.pauses import pause_warnings
from inlade.errors import InladeError
from inlade.history.database import is_up_to_date
from inlade.project.definitions import Place
from inlade.project.reading import read_project
from inlade.runs.checking.findings import Finding
from inlade.runs.home import home_of
from inlade.targets.connecting import for_libpq


def check_pauses(path: Path) -> list[Finding]:
    """A check must not make or migrate a state that other machines share."""
    project, start = read_project(path), Place(path.name, 1)
    with (
        suppress(InladeError),
        home_of(project).history() as history,
    ):  # another check reports a wrong `state`
        if history.exists() and (not project.state or is_up_to_date(for_libpq(project.state))):
            with looking(history) as board:
                return [
                    Finding("warning", project.duties[plan].place if plan else start, text)
                    for plan, text in pause_warnings(board, project)
                ]
    return []
