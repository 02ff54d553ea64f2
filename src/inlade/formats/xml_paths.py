"""Which elements of an XML document are its records."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache

from inlade.errors import FeedError
from inlade.formats.xml_events import XmlEvents, local_name
from inlade.messages import advice

Path = tuple[str, ...]

_MOST_PATHS = 20_000
_MOST_SHOWN = 8
_OLD_SPREADSHEET = "urn:schemas-microsoft-com:office:spreadsheet "


def path_test(stated: str) -> Callable[[Path], bool]:
    """`item`, `items/item` or `items.item` at any depth; `/feed/item` from the root. Prefixes are moot."""
    stated = stated.strip()
    steps = [step.rpartition(":")[2] for step in stated.replace(".", "/").split("/") if step]
    is_rooted = stated.startswith("/") and not stated.startswith("//")

    @lru_cache(2**12)
    def matches(path: Path) -> bool:
        own = ".".join(path).split(".")
        return (own if is_rooted else own[-len(steps) :]) == steps

    return matches


def find_records(events: XmlEvents, is_known: Callable[[str], bool]) -> str | None:
    """The path whose fields fit the table best, unless rows could hide at another. None for a bare root."""
    counts, fields = _survey(events)
    if not fields:
        return None
    knows = lru_cache(None)(is_known)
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
            f"{events.name} may have its records at {' or at '.join(paths[:_MOST_SHOWN])}. "
            + advice(
                "Choose with {records}. A bare name there takes the elements of that name at any depth. A "
                "field within another has a dotted header, such as DETAILS.EAN, which {map} takes."
            )
        )
    return None if len(rivals[0]) == 1 and not any(known.values()) and len(counts) == 1 else paths[0]


def _outer_records(
    inner: Path, counts: Counter[Path], fields: dict[Path, set[str]], knows: Callable[[str], bool]
) -> list[Path]:
    """The elements below the root that hold one `inner` each, and a column's field that it lacks."""
    return [
        outer
        for outer in (inner[:depth] for depth in range(2, len(inner)))
        if counts[outer] >= counts[inner]
        and any(map(knows, fields[outer] - fields[inner] - {inner[len(outer)]}))
    ]


def _reaches(outer: Path, inner: Path, fields: dict[Path, set[str]], knows: Callable[[str], bool]) -> bool:
    """Whether the inner element's fields are all known by their paths from the outer, too."""
    return all(knows(".".join((*inner[len(outer) :], name))) for name in fields[inner] if knows(name))


def _is_within(inner: Path, outer: Path) -> bool:
    return len(inner) > len(outer) and inner[: len(outer)] == outer


def _survey(events: XmlEvents) -> tuple[Counter[Path], dict[Path, set[str]]]:
    """How often each path occurs, and the names of its children and attributes."""
    counts: Counter[Path] = Counter()
    fields: dict[Path, set[str]] = defaultdict(set)
    stack: list[Path] = [()]
    local = lru_cache(2**12)(local_name)

    def start(name: str, attributes: dict[str, str]) -> None:
        path = (*stack[-1], local(name))
        if path not in counts:
            if name.startswith(_OLD_SPREADSHEET):
                raise events.error("this is an XML Spreadsheet 2003, which is not read. Save it as .xlsx")
            if len(counts) > _MOST_PATHS:
                raise events.error(
                    f"there are over {_MOST_PATHS:,} kinds of element. " + advice("Give {records}")
                )
            events.check_depth(len(path))
            if stack[-1]:
                fields[stack[-1]].add(path[-1])
        counts[path] += 1
        if attributes:
            fields[path].update(map(local, attributes))
        stack.append(path)

    def end(_: str) -> None:
        stack.pop()

    def text(content: str) -> None:
        if not fields and content.strip():
            said.append(content.strip()[:80])

    said: list[str] = []
    for _ in events.run(start, end, text):
        del said[1:]
    if said and not fields:
        raise FeedError(f"{events.name} holds no records, only the text {said[0]!r}. Check what was sent.")
    return counts, fields
