"""`inlade clean`: removing the versions and the runs' files that are past retention."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from inlade.history.retention import forget_details
from inlade.history.store import About
from inlade.lake.versions import Lake, Version
from inlade.loading.pins import pins_in
from inlade.mapping.workspace import storage_errors
from inlade.model.sources import DEFAULT_RETENTION
from inlade.runs.home import find_home
from inlade.runs.lakes import open_lake, project_or_none

_ABANDONED_AFTER = timedelta(days=1)  # for leftovers of which it cannot be told whose they are


@dataclass(frozen=True)
class Cleaned:
    versions: list[Version]
    runs: list[int]  # whose change sets and rejects went

    def to_dict(self) -> dict[str, object]:
        versions = [{"feed": each.manifest.name, "version": each.number} for each in self.versions]
        return {"versions": versions, "runs": self.runs}


def clean(path: Path | None, retention: timedelta | None, dry_run: bool) -> Cleaned:
    project, found, now = project_or_none(path), find_home(path), datetime.now(UTC)
    home, shelf = found.folder, found.shelf()
    if retention is None:
        retention = project.retention if project else DEFAULT_RETENTION
    with found.history() as history:
        runs = history.abouts()
        in_flight = {
            number for number, about in runs.items() if not about.finished_at and history.is_alive(number)
        }
    # A run in flight may come to read whatever was current when it started.
    limit = min([now - retention, *(runs[number].started_at for number in in_flight)])
    kept = in_flight | {n for n, about in runs.items() if (about.finished_at or about.started_at) >= limit}
    pins: dict[str, int] = {}
    stored = shelf.runs()
    folders = (shelf.pull(shelf.folder_of(run), ".json") for run in kept & stored)
    for feed, number in (pin for folder in folders for pin in pins_in(folder)):
        pins[feed] = min(number, pins.get(feed, number))
    expired = sorted((runs.keys() - kept) & stored)
    began = min([now, *(runs[number].started_at for number in in_flight)])
    versions = []
    # `inlade load` stages in the home, wherever the project keeps its lake.
    for address in {project.lake if project else None, None} - {str(home / "lake")}:
        with open_lake(home, address) as lake:
            own = [each for name in lake.names() for each in _expired(lake, name, limit, began, pins)]
            versions += own
            if not dry_run:
                for version in own:
                    lake.remove(version)
                lake.remove_unfinished(now - _ABANDONED_AFTER)
    if not dry_run:
        if past := runs.keys() - kept:
            with found.history() as history:
                forget_details(history, past)
        with storage_errors():
            for number in expired:
                shelf.remove(shelf.folder_of(number))
            for folder in _leftovers(home, runs, in_flight):
                with suppress(FileNotFoundError):
                    shutil.rmtree(folder)
    return Cleaned(versions, expired)


def _expired(
    lake: Lake, name: str, limit: datetime, began: datetime, pins: dict[str, int]
) -> Iterator[Version]:
    """Oldest first, so that what stays has no gaps."""
    versions = list(lake.versions(name))[::-1]
    fulls = [each.number for each in versions if each.is_full and each.manifest.created_at < began]
    first_kept = min(max(fulls, default=0), pins.get(name, versions[-1].number))
    for each in versions:
        if each.number >= first_kept or each.manifest.created_at >= limit:
            return
        yield each


def _leftovers(home: Path, runs: dict[int, About], in_flight: set[int]) -> Iterator[Path]:
    """The working files of processes that were killed."""
    ended = {about.uuid for number, about in runs.items() if number not in in_flight}
    for folder in (home / "work").glob("*"):
        changed_at = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
        if folder.name.partition(".")[0] in ended or (
            not in_flight and changed_at < datetime.now(UTC) - _ABANDONED_AFTER
        ):
            yield folder
