"""Decides, from a listing, which of a hot folder's files are ready and in what order. It touches no file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from inlade.model.file_names import finished_name, is_unfinished, match_name, sent_name
from inlade.model.plans import Completion, Schedule, Watch
from inlade.model.safe_text import printable
from inlade.triggers.hot_folders.folders import FileStat

_EXTRA_FOR_CUT_LINE = 11  # times `settle`, which makes a minute in all by default


@dataclass(frozen=True)
class Sighting:
    """A file as the latest listing shows it."""

    stat: FileStat
    since: float  # when it was first seen in this state, by the worker's monotonic clock
    is_open: bool = False  # for writing
    is_cut_in_line: bool = False  # its last line has no end

    def has_settled(self, watch: Watch, now: float) -> bool:
        longer = min(watch.settle * _EXTRA_FOR_CUT_LINE, watch.wait) if self.is_cut_in_line else 0
        return not self.is_open and now - self.since >= watch.settle + longer


@dataclass(frozen=True)
class RoutedFile:
    """A file with the schedule and the imports that its name leads to."""

    name: str
    schedule: Schedule
    watch: Watch
    pattern: str
    imports: tuple[str, ...]
    rank: tuple[int, tuple[int, ...], int, str]
    is_of_rejects: bool

    @property
    def markers(self) -> set[str]:
        """The names that its marker may have."""
        if self.watch.completion is not Completion.MARKER:
            return set()
        return {name + self.watch.marker for name in (self.name, self.name.rpartition(".")[0]) if name}


@dataclass
class FileQueue:
    ready: list[RoutedFile] = field(default_factory=list)  # in order, up to the first that is unfinished
    troubles: dict[str, str] = field(default_factory=dict)


class Sorter:
    def __init__(self, schedules: Sequence[Schedule]) -> None:
        self._watches = [
            (schedule, schedule.rule) for schedule in schedules if isinstance(schedule.rule, Watch)
        ]
        self._markers = tuple(
            watch.marker for _, watch in self._watches if watch.completion is Completion.MARKER
        )
        self.route = lru_cache(maxsize=200_000)(self._route)

    def sort(self, files: Mapping[str, Sighting], now: float, is_paused: Mapping[str, bool]) -> FileQueue:
        """`now` is the time of the listing that `files` are from."""
        queue, candidates = FileQueue(), []
        for name, file in files.items():
            has_temporary_name, age = is_unfinished(name), now - file.since
            if name.endswith(self._markers):
                continue
            routed = self.route(finished_name(name))
            if has_temporary_name and not (routed and routed.watch.completion is Completion.RENAMED):
                continue
            if routed is None or not file.stat.is_plain or not name.isprintable():
                if age >= min(watch.settle for _, watch in self._watches):
                    queue.troubles[printable(name)] = f"{printable(name)} {self._objection(name, routed)}"
            elif routed.schedule.is_active and not is_paused[routed.schedule.plan]:
                # A file is ready only when seen twice, as a listing can show it and miss an earlier one.
                is_whole = not has_temporary_name and age > 0 and _is_complete(routed, files, now)
                will_settle = routed.watch.completion is Completion.SETTLED and not file.is_open
                if is_whole or will_settle or age < max(routed.watch.wait, routed.watch.settle):
                    candidates.append((routed.rank, is_whole, routed))
                else:
                    lack = f"has no {routed.watch.marker} marker"
                    if file.is_open:
                        lack = "is still open for writing"
                    elif has_temporary_name:
                        lack = "has not been renamed"
                    queue.troubles[name] = f"{name} {lack}, and no longer holds up later files."
        for _, is_whole, routed in sorted(candidates, key=lambda candidate: candidate[:2]):
            if not is_whole:
                break
            queue.ready.append(routed)
        return queue

    def _route(self, name: str) -> RoutedFile | None:
        for number, (schedule, watch) in enumerate(self._watches):
            matches = []
            for place, route in enumerate(watch.routes):
                # A file of mended rejects follows the route of its original, but only to its own import.
                rejects_of = next((owner for owner in route.imports if sent_name(name, owner) != name), None)
                if read := match_name(route.pattern, sent_name(name, rejects_of) if rejects_of else name):
                    rank = (-route.priority, read.numbers, number * len(watch.routes) + place, name)
                    imports = (rejects_of,) if rejects_of else route.imports
                    matches.append((not rejects_of, rank, route, imports))
            if matches:
                is_sent, rank, route, imports = min(matches, key=lambda match: match[0])
                if route.is_implied and is_sent:
                    imports = tuple(dict.fromkeys(owner for *_, owners in matches for owner in owners))
                return RoutedFile(name, schedule, watch, route.pattern, imports, rank, not is_sent)
        return None

    def _objection(self, name: str, routed: RoutedFile | None) -> str:
        if routed:
            return "is no plain file." if name.isprintable() else "has a name that is not printable text."
        patterns = dict.fromkeys(route.pattern for _, watch in self._watches for route in watch.routes)
        return f"matches no route ({', '.join(patterns)})."


def _is_complete(routed: RoutedFile, files: Mapping[str, Sighting], now: float) -> bool:
    if (file := files[routed.name]).is_open:
        return False
    if routed.watch.completion is Completion.MARKER:
        return any(marker in files for marker in routed.markers)
    return routed.watch.completion is Completion.RENAMED or file.has_settled(routed.watch, now)
