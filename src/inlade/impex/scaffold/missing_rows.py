"""Finds the rows that files refer to or update but never create, and writes ImpEx that creates them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from inlade.impex.parser.cells import locale_line, row_text
from inlade.impex.scaffold.model import Model
from inlade.impex.scaffold.survey import Item, Items, Key, Place, Steps


@dataclass(frozen=True)
class Missing:
    type: str
    key: Key  # each value with the attributes that lead to it, such as catalogVersion, catalog and id
    path: str
    line: int
    locale: str = "en"  # that its numbers are written in

    def as_json(self) -> dict[str, Any]:
        key = {".".join(steps): value for steps, value in self.key}
        return {"type": self.type, "key": key, "path": self.path, "line": self.line}

    def __str__(self) -> str:
        values = ", ".join(f"{'.'.join(steps)}={' '.join(value.splitlines())}" for steps, value in self.key)
        return f"{self.path}, line {self.line}: {self.type} {values}"


def missing_rows(model: Model) -> tuple[Missing, ...]:
    """List the missing rows in the order in which they are first mentioned."""
    hierarchy = model.hierarchy
    items = Items(model.lines, hierarchy)
    # The fullest key comes first, so that a row which is named in two ways is listed once.
    for type, key, place in sorted(
        _references(model), key=lambda reference: (-len(reference[1]), reference[2])
    ):
        family = hierarchy.family(type)
        matches = [item for item in items.find_by_any_route(key) if hierarchy.family(item.type) == family]
        for item in matches or [items.add(Item(type, frozenset(), key, (), place, is_defined=False))]:
            if not item.is_defined:
                item.place = min(item.place, place)
                item.type = type if hierarchy.is_a(type, item.type) else item.type
    absent = sorted(
        (item for item in items.all if not item.is_defined), key=lambda item: (item.place, len(item.key))
    )
    return tuple(
        Missing(
            hierarchy.spelling(item.type),
            tuple((_spelt(model, item.type, steps), value) for steps, value in item.key),
            item.place.path,
            item.place.line,
            item.place.locale,
        )
        for item in absent
    )


def _references(model: Model) -> Iterator[tuple[str, Key, Place]]:
    members = (member for family in model.families.values() for member in family.fields.values())
    for member in members:
        for target, values in member.references:
            if not values.removes:
                yield from ((target, key, place) for key, place in values.keys.items())


def _spelt(model: Model, type: str | None, steps: Steps) -> Steps:
    names = []
    for step in steps:
        name, bracket, language = step.partition("[")
        field = model.family(type).fields.get(name) if type else None
        names.append((field.name if field else name) + bracket + language)
        type = field.value.target if field else None
    return tuple(names)


def seed_text(missing: Sequence[Missing]) -> str:
    """Write ImpEx that creates each row with only its key. A row known only by a label is left out."""
    blocks: dict[tuple[str, str, tuple[Steps, ...]], list[Key]] = defaultdict(list)
    for row in missing:
        if not any(steps[-1].startswith("&") for steps, _ in row.key):
            blocks[row.type, row.locale, tuple(steps for steps, _ in row.key)].append(row.key)
    texts = []
    current = None
    # Parents have shorter keys than the rows that name them, and so come first.
    for (type, locale, shape), keys in sorted(blocks.items(), key=lambda block: sum(map(len, block[0][2]))):
        lines = [] if locale == current else [locale_line(locale)]
        current = locale
        columns = (f"{expression}[unique=true]" for expression in _expressions(shape))
        lines.append(";".join([f"INSERT_UPDATE {type}", *columns]))
        texts.append("\n".join([*lines, *(row_text(["", *_cells(key)]) for key in keys)]) + "\n")
    return "\n".join(texts)


def _expressions(shape: Sequence[Steps]) -> list[str]:
    expressions = []
    for name, paths in groupby(shape, key=lambda steps: steps[0]):
        parts = _expressions([steps[1:] for steps in paths if len(steps) > 1])
        expressions.append(f"{name}({','.join(parts)})" if parts else name)
    return expressions


def _cells(key: Key) -> list[str]:
    columns = ([value for _, value in facts] for _, facts in groupby(key, key=lambda fact: fact[0][0]))
    return [
        values[0] if len(values) == 1 else ":".join(value.replace(":", "\\:") for value in values)
        for values in columns
    ]
