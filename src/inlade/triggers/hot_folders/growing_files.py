"""Notices files whose sender has stalled, both before and after they are loaded.

A sender's open handle follows the file when it is moved, so a file can still grow in archive/ or error/.
"""

import hashlib
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from inlade.formats.registry import PACKED_EXTENSIONS, format_by_extension
from inlade.model.plans import Watch
from inlade.state.schema import past_arrivals
from inlade.state.store import History
from inlade.triggers.hot_folders.folders import FileStat, HotFolder
from inlade.triggers.hot_folders.ready_files import Sighting
from inlade.workers.job_store import JobStore, autocommit, transaction

_LINE_FORMATS = ("csv", "tsv", "jsonl")  # the reader of any other notices that a file is cut short
_WATCHED_FOR = timedelta(days=1)
_FILES_AT_A_TIME = 50
_POLL_INTERVAL = 1.0  # seconds
_PAUSE_FACTOR = 20  # the pause after a poll is at least this many times as long as the poll
_ENDING = 4096  # bytes


def sightings(
    folder: HotFolder,
    files: Mapping[str, FileStat],
    known: Mapping[str, Sighting],
    now: float,
    wanted: Container[str],
    settling: Container[str],
) -> dict[str, Sighting]:
    """Update `known` from a listing.

    The `wanted` files are checked for open handles, and the `settling` ones for an unfinished last line.
    """
    same = {path: known[path] for path in files if path in known and known[path].stat == files[path]}
    unsure = [path for path in files if path in wanted and (path not in same or same[path].is_open)]
    are_open, seen = folder.open_for_writing(unsure), {}
    for path, stat in files.items():
        if path in same:
            since, is_cut = same[path].since, same[path].is_cut_in_line
        else:
            since, is_cut = now, path in settling and stat.is_plain and _is_cut(folder, path, stat.size)
        seen[path] = Sighting(stat, since, path in are_open, is_cut)
    return seen


def _is_cut(folder: HotFolder, path: str, size: int) -> bool:
    """Whether the file has lines, and its first `size` bytes end within one."""
    format = format_by_extension(path)
    is_packed = path.lower().endswith((*PACKED_EXTENSIONS, ".zip"))
    if not folder.files_can_grow or is_packed or (format and format.name not in _LINE_FORMATS):
        return False
    return not folder.read(path, max(size - 2, 0), size).rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 too


def ending_of(folder: HotFolder, path: str, size: int) -> str:
    """A digest of the last bytes, which tells a file that was appended to from one that was edited."""
    return hashlib.sha256(folder.read(path, max(size - _ENDING, 0), size)).hexdigest()


@dataclass(frozen=True)
class GrownFile:
    """A file in archive/ or error/ that is larger than when its run took it."""

    run: int
    place: str
    was_cut_in_line: bool
    file: Sighting
    seen_at: float

    @property
    def name(self) -> str:
        return self.place.rpartition("/")[2]

    def has_settled(self, watch: Watch) -> bool:
        return self.file.has_settled(watch, self.seen_at)

    def delays_later_files(self, watch: Watch) -> bool:
        return not self.file.is_open or self.seen_at - self.file.since < watch.wait


class GrowthWatch:
    """Checks the last day's files of one folder for growth, a batch at a time to limit the cost."""

    def __init__(self, history: History, folder: HotFolder, name: str) -> None:
        self.grown: list[GrownFile] = []
        self._history = history
        self._folder = folder
        self._name = name
        self._poll_at = 0.0
        self._before_run: int | None = None

    @property
    def troubles(self) -> dict[str, str]:
        return {
            grown.place: f"{grown.place} has grown since run {grown.run} took it, and is loaded again "
            "once it is complete. Have its sender rename each file when it has written it."
            for grown in self.grown
        }

    def add(self, store: JobStore, arrival: sa.Row[Any], place: str, ending: str) -> None:
        in_its_place = (past_arrivals.c.folder == self._name) & (past_arrivals.c.place == place)
        is_replaced = in_its_place | (past_arrivals.c.run == arrival.run)
        store.connection.execute(past_arrivals.delete().where(is_replaced))
        row = {"run": arrival.run, "folder": self._name, "place": place, "size": arrival.size}
        store.connection.execute(past_arrivals.insert().values(**row, ending=ending, at=store.now))

    def remove(self, store: JobStore, grown: GrownFile) -> None:
        self.grown.remove(grown)
        store.connection.execute(past_arrivals.delete().where(past_arrivals.c.run == grown.run))

    def poll(self, at_once: bool = False) -> None:
        if ((now := time.monotonic()) < self._poll_at and not at_once) or not self._folder.files_can_grow:
            return
        of_folder = sa.select(past_arrivals).where(past_arrivals.c.folder == self._name)
        batch = of_folder.order_by(past_arrivals.c.run.desc()).limit(_FILES_AT_A_TIME)
        if self._before_run and not at_once:
            batch = batch.where(past_arrivals.c.run < self._before_run)
        with autocommit(self._history) as store:
            rows = store.connection.execute(batch).all()
            self._before_run = rows[-1].run if len(rows) == _FILES_AT_A_TIME else None
            if known := [grown.run for grown in self.grown]:
                rows = [*rows, *store.connection.execute(of_folder.where(past_arrivals.c.run.in_(known)))]
            expired_at = store.now - _WATCHED_FOR
        past = {row.place: row for row in sorted(rows, key=lambda row: row.run)}
        files = {place: stat for place, row in past.items() if (stat := self._stat_if_grown(row))}
        earlier = {grown.place: grown.file for grown in self.grown}
        seen = sightings(self._folder, files, earlier, now, files, files)
        self.grown = [
            GrownFile(past[place].run, place, _is_cut(self._folder, place, past[place].size), file, now)
            for place, file in seen.items()
        ]
        if expired := [row.run for place, row in past.items() if row.at < expired_at and place not in files]:
            with transaction(self._history) as store:
                store.connection.execute(past_arrivals.delete().where(past_arrivals.c.run.in_(expired)))
        self._poll_at = now + max(_POLL_INTERVAL, (time.monotonic() - now) * _PAUSE_FACTOR)

    def _stat_if_grown(self, past: sa.Row[Any]) -> FileStat | None:
        stat = self._folder.stat_of(past.place)
        is_larger = stat and stat.is_plain and stat.size > past.size
        return stat if is_larger and ending_of(self._folder, past.place, past.size) == past.ending else None
