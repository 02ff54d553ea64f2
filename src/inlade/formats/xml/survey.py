"""Finds the records of an XML document, when their path is not given."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import Element

from inlade.errors import FeedError
from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest
from inlade.formats.sparse_records import MAX_DEPTH
from inlade.formats.xml.events import XmlEvents, local_name
from inlade.formats.xml.named_fields import is_plural, naming_attributes
from inlade.formats.xml.shapes import BARE_DEPTH, Event, Run, Shape, StartTag
from inlade.messages import advice

Path = tuple[str, ...]

_MAX_PATHS = 20_000
_MAX_SHOWN = 8
_MANY = 8  # of one path, from which its elements are looked for in runs
_OLD_SPREADSHEET = "urn:schemas-microsoft-com:office:spreadsheet "


def find_records(events: XmlEvents, is_known: HeaderTest, top: ListTree) -> str | None:
    """The path whose fields fit the table best, or None for an empty root. Raises if it has rivals."""
    knows = lru_cache(2**14)(is_known)
    counts, fields = _survey(events, knows)
    if not fields:
        return None
    if top.lists:
        fields = _without_children(fields, top, knows)
    known = {path: sum(map(knows, names)) for path, names in fields.items()}
    if any(known.values()):
        best = max(known, key=lambda path: (known[path], counts[path], -len(path)))
        outer = _outer_records(best, counts, fields, knows)
        if outer and _reaches(outer[0], best, fields, knows):
            best, outer = outer[0], []
            known[best] += max(known.values())
        enough = min(2, known[best])
        rivals = [
            path
            for path in known
            if path[-1] == best[-1]
            or path in outer
            or (known[path] >= enough and not _is_within(path, best) and not _is_within(best, path))
            or (known[path] >= enough and _is_within(best, path) and counts[path] > 1)
            or (known[path] == known[best] and _is_within(path, best) and counts[path] > counts[best])
        ]
    else:
        repeated = [path for path in fields if counts[path] > 1] or [max(fields, key=len)]
        rivals = [path for path in repeated if not any(_is_within(path, other) for other in repeated)]
        rivals += [path for path in fields if path[-1] == rivals[0][-1] and path not in rivals]
    paths = ["/" + "/".join(path) for path in rivals]
    if len(paths) > 1:
        raise FeedError(
            f"{events.name} may have its records at {' or at '.join(paths[:_MAX_SHOWN])}. "
            + advice(
                "Choose with {records}. A bare name there takes the elements of that name at any depth. A "
                "field within another has a dotted header, such as DETAILS.EAN, which {map} takes."
            )
        )
    return None if len(rivals[0]) == 1 and not any(known.values()) and len(counts) == 1 else paths[0]


def _without_children(fields: dict[Path, set[str]], top: ListTree, knows: HeaderTest) -> dict[Path, set[str]]:
    """Drop the elements in lists of children, and count each list as a field of the element that has it."""
    lists: dict[Path, set[str]] = defaultdict(set)
    for path, names in fields.items():
        for steps in ((*path, name) for name in names):
            for at in range(1, len(steps)):
                if level := top.list_at(".".join(steps[at:])):
                    lists[steps[:at]].add(level.name)
    # The records' own wrapper may have the name of their children's, as `items` often does.
    owners = {
        owner
        for owner in lists
        if any(knows(name) and not top.list_at(name) for name in fields[owner])
        or not any(_is_within(other, owner) for other in lists)
    }
    return {
        path: names | lists[path] if path in owners else names
        for path, names in fields.items()
        if not any(path[:at] in owners and top.is_in_list(path[at:]) for at in range(1, len(path)))
    }


def _outer_records(
    inner: Path, counts: Counter[Path], fields: dict[Path, set[str]], knows: HeaderTest
) -> list[Path]:
    """The elements below the root that hold one `inner` each, and a column's field that it lacks."""
    return [
        outer
        for outer in (inner[:depth] for depth in range(2, len(inner)))
        if counts[outer] >= counts[inner]
        and any(map(knows, fields[outer] - fields[inner] - {inner[len(outer)]}))
    ]


def _reaches(outer: Path, inner: Path, fields: dict[Path, set[str]], knows: HeaderTest) -> bool:
    """Whether the inner element's fields are all known by their paths from the outer, too."""
    return all(knows(".".join((*inner[len(outer) :], name))) for name in fields[inner] if knows(name))


def _is_within(inner: Path, outer: Path) -> bool:
    return len(inner) > len(outer) and inner[: len(outer)] == outer


class _RunCounter:
    """Counts runs of elements, as their events would."""

    def __init__(self, counts: Counter[Path], fields: dict[Path, set[str]], stack: list[Path]) -> None:
        self.names: dict[Path, str] = {}
        self._counts, self._fields, self._stack = counts, fields, stack
        self._paths: dict[Shape, list[Path]] = {}

    def repeated_name(self) -> str | None:
        many = ((-len(path), count, path) for path, count in self._counts.items() if count >= _MANY)
        best = max(many, default=None)
        return self.names[best[2]] if best else None

    def accepts(self, shape: Shape, events: list[Event]) -> bool:
        path, paths = self._stack[-1], []
        for event in events:
            if event is None:
                path = path[:-1]
            elif isinstance(event, StartTag):
                paths.append(path := (*path, local_name(event.name)))
                is_known = set(map(local_name, event.attributes)) <= self._fields.get(path, set())
                if not is_known or path not in self._counts or naming_attributes(path[-1], event.attributes):
                    return False
        self._paths[shape] = paths
        return True

    def take(self, run: Run, lines: object) -> None:
        for shape, places in run.places.items():
            for path in self._paths[shape]:
                self._counts[path] += len(places)

    def take_bare(self, name: str, elements: Element, lines: object) -> bool:
        space, _, local = name.rpartition(" ")
        path = (*self._stack[-1], local)
        found: Counter[Path] = Counter(_steps(elements))
        if len(self._counts) + len(found) > _MAX_PATHS or len(path) + BARE_DEPTH > MAX_DEPTH:
            return False
        self._counts[path] += len(elements)
        for steps, count in found.items():
            inner = (*path, *steps)
            self._fields[inner[:-1]].add(inner[-1])
            self._counts[inner] += count
            self.names.setdefault(inner, f"{space} {inner[-1]}".lstrip(" "))
        return True


def _steps(elements: Element) -> Iterator[Path]:
    """The path to each element within bare ones, in the document's order."""
    for element in elements:
        for child in element:
            yield (child.tag,)
            for inner in child:
                yield child.tag, inner.tag


def _survey(events: XmlEvents, knows: HeaderTest) -> tuple[Counter[Path], dict[Path, set[str]]]:
    """How often each path occurs, and the names of its children and attributes."""
    counts: Counter[Path] = Counter()
    fields: dict[Path, set[str]] = defaultdict(set)
    stack: list[Path] = [()]
    named: set[Path] = set()  # elements such as <field name="sku">, which are fields and not records
    local = lru_cache(2**12)(local_name)
    runs = _RunCounter(counts, fields, stack)

    def start(name: str, attributes: dict[str, str]) -> None:
        path = (*stack[-1], local(name))
        if path not in counts:
            if name.startswith(_OLD_SPREADSHEET):
                raise events.error("this is an XML Spreadsheet 2003, which is not read. Save it as .xlsx")
            if len(counts) > _MAX_PATHS:
                raise events.error(
                    f"there are over {_MAX_PATHS:,} kinds of element. " + advice("Give {records}")
                )
            events.check_depth(len(path))
            runs.names[path] = name
            if stack[-1]:
                fields[stack[-1]].add(path[-1])
        counts[path] += 1
        if attributes:
            fields[path].update(map(local, attributes))
            for key in naming_attributes(path[-1], attributes) if stack[-1] else ():
                if knows(attributes[key]):
                    is_wrapped = len(path) > 2 and is_plural(path[-2], path[-1])
                    owner = path[: -2 if is_wrapped else -1]
                    fields[owner].add(attributes[key])
                    named.add(path)
        stack.append(path)

    def text(content: str) -> None:
        if not fields and content.strip():
            root_text.append(content.strip()[:80])

    root_text: list[str] = []
    for _ in events.run(start, lambda _: stack.pop(), text, runs):
        del root_text[1:]
    if root_text and not fields:
        raise FeedError(
            f"{events.name} holds no records, only the text {root_text[0]!r}. Check what was sent."
        )
    for path in named:
        del fields[path]
    return counts, fields
