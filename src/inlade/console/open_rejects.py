"""Downloading and dismissing an import's open rejects."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from inlade.accounts.roles import Actor
from inlade.console.rejects import without_server_paths
from inlade.console.station import Station
from inlade.engine.helpers import Briefing
from inlade.errors import NotFoundError, UsageError
from inlade.mapping.names import listed
from inlade.mapping.workspace import storage_errors
from inlade.runs import open_rejects
from inlade.runs.recording import Caller


def rejects_file_of(station: Station, name: str, alias: str | None) -> Iterator[bytes]:
    """The file is written on the first step, and goes with the iterator."""
    home = station.briefing.home.folder
    with storage_errors():
        (home / "work").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=home / "work") as folder:
        path = Path(folder, "open.rejects.csv")
        if not open_rejects.save_rejects_file(station.project, name, alias, path):
            raise NotFoundError(f"{name} has no open rejects.")
        yield from without_server_paths(path, station.project.folder, home)


def dismiss(
    station: Station,
    actor: Actor,
    name: str,
    alias: str | None,
    ids: Sequence[str] | None,
    up_to_run: int | None = None,
) -> int:
    """With no `ids`, all of them. Returns the number of the run."""
    if ids is not None and not ids:
        raise UsageError("Choose the rejects to dismiss.")
    number = station.send(partial(_dismiss, name, alias, ids, up_to_run), actor)
    station.record(actor, "dismiss rejects", f"{name}: {listed(ids) if ids else 'all'}", number)
    return number


def _dismiss(
    name: str,
    alias: str | None,
    ids: Sequence[str] | None,
    up_to_run: int | None,
    briefing: Briefing,
    caller: Caller,
) -> None:
    open_rejects.dismiss(briefing.path, briefing.project, name, alias, ids, up_to_run, caller)
