"""Which of a hot folder's files is next, and which need a look. This touches no file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from inlade.model.file_names import finished_name, is_unfinished, read_name, sent_name
from inlade.model.plans import Completion, Schedule, Watch
from inlade.model.text import printable
from inlade.triggers.hot_folders.folders import Looks

_LONGER_IN_LINE = 11  # times `settle`, which makes a minute in all by default


@dataclass(frozen=True)
class Sighting:
    looks: Looks
    since: float  # it has been as it is, by the worker's own clock
    is_open: bool = False  # for writing
    is_cut_in_line: bool = False  # its last line has no end

    def has_settled(self, watch: Watch, now: float) -> bool:
        longer = min(watch.settle * _LONGER_IN_LINE, watch.wait) if self.is_cut_in_line else 0
        return not self.is_open and now - self.since >= watch.settle + longer


@dataclass(frozen=True)
class Routed:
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
        names = (
            (self.name, self.name.rpartition(".")[0]) if self.watch.completion is Completion.MARKER else ()
        )
        return {each + self.watch.marker for each in names if each}


@dataclass
class Sorted:
    ready: list[Routed] = field(default_factory=list)  # in their order, up to the first that is unfinished
    troubles: dict[str, str] = field(default_factory=dict)


class Sorter:
    def __init__(self, schedules: Sequence[Schedule]) -> None:
        self._watches = [(each, each.rule) for each in schedules if isinstance(each.rule, Watch)]
        self._markers = tuple(
            each.marker for _, each in self._watches if each.completion is Completion.MARKER
        )
        self.route = lru_cache(maxsize=200_000)(self._route)

    def sort(self, files: Mapping[str, Sighting], now: float, is_paused: Mapping[str, bool]) -> Sorted:
        """`now` is the time of the listing that `files` are from."""
        found, line = Sorted(), []
        for name, file in files.items():
            draft, age = is_unfinished(name), now - file.since
            if name.endswith(self._markers):
                continue
            routed = self.route(finished_name(name))
            if draft and not (routed and routed.watch.completion is Completion.RENAMED):
                continue
            if routed is None or not file.looks.is_plain or not name.isprintable():
                if age >= min(each.settle for _, each in self._watches):
                    found.troubles[printable(name)] = f"{printable(name)} {self._objection(name, routed)}"
            elif routed.schedule.is_active and not is_paused[routed.schedule.plan]:
                # Only at its second sighting, as a listing can show a file and miss one from just before.
                is_whole = not draft and age > 0 and _is_complete(routed, files, now)
                will_settle = routed.watch.completion is Completion.SETTLED and not file.is_open
                if is_whole or will_settle or age < max(routed.watch.wait, routed.watch.settle):
                    line.append((routed.rank, is_whole, routed))
                else:
                    lack = "has not been renamed" if draft else f"has no {routed.watch.marker} marker"
                    lack = "is still open for writing" if file.is_open else lack
                    found.troubles[name] = f"{name} {lack}, and no longer holds up later files."
        for _, is_whole, routed in sorted(line, key=lambda each: each[:2]):
            if not is_whole:
                break
            found.ready.append(routed)
        return found

    def _route(self, name: str) -> Routed | None:
        for number, (schedule, watch) in enumerate(self._watches):
            matches = []
            for place, route in enumerate(watch.routes):
                # Mended rejects go the way of their file, to their import alone.
                own = next((each for each in route.imports if sent_name(name, each) != name), None)
                if read := read_name(route.pattern, sent_name(name, own) if own else name):
                    rank = (-route.priority, read.numbers, number * len(watch.routes) + place, name)
                    matches.append((not own, rank, route, (own,) if own else route.imports))
            if matches:
                is_sent, rank, route, imports = min(matches, key=lambda each: each[0])
                if route.is_implied and is_sent:
                    imports = tuple(
                        dict.fromkeys(each for *_, own_imports in matches for each in own_imports)
                    )
                return Routed(name, schedule, watch, route.pattern, imports, rank, not is_sent)
        return None

    def _objection(self, name: str, routed: Routed | None) -> str:
        if routed:
            return "is no plain file." if name.isprintable() else "has a name that is not printable text."
        patterns = dict.fromkeys(route.pattern for _, watch in self._watches for route in watch.routes)
        return f"matches no route ({', '.join(patterns)})."


def _is_complete(routed: Routed, files: Mapping[str, Sighting], now: float) -> bool:
    if (file := files[routed.name]).is_open:
        return False
    if routed.watch.completion is Completion.MARKER:
        return any(each in files for each in routed.markers)
    return routed.watch.completion is Completion.RENAMED or file.has_settled(routed.watch, now)
