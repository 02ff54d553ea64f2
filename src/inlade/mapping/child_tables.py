"""Finds the lists in a feed that an import does not read, and the child tables that they fit."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from inlade.mapping.binding import Binding
from inlade.mapping.headers import business_keys, header_test
from inlade.mapping.names import Catalog, loose, singular_and_plural
from inlade.messages import PASS, advice, option
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import CellTypes, Layout, ancestors
from inlade.model.tables import Table

_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_SAMPLED_CELLS = 1000  # of each column


@dataclass
class Shape:
    """The dotted paths of the fields within records, and of the lists among them."""

    fields: dict[str, None] = field(default_factory=dict)
    lists: dict[str, None] = field(default_factory=dict)
    is_xml: bool = False  # where any element with fields may be a list, and may be wrapped in another

    def within(self, path: str) -> "Shape":
        prefix = f"{path}."
        fields, lists = (
            {name.removeprefix(prefix): None for name in names if name.startswith(prefix)}
            for names in (self.fields, self.lists)
        )
        return Shape(fields, lists, self.is_xml)

    def only(self, headers: Sequence[str]) -> "Shape":
        """Keep the lists that are, or hold, one of these headers."""
        kept = {*headers, *(outer for header in headers for outer in ancestors(header))}
        lists = {
            path: None for path in self.lists if path in kept or not {*headers}.isdisjoint(ancestors(path))
        }
        return Shape(self.fields, lists, self.is_xml)


@dataclass(frozen=True)
class ListMatch:
    name: str  # as a child import has it
    table: Table
    items: Shape


def shape_of(layout: Layout, headers: Sequence[str], batches: Iterable[pa.RecordBatch]) -> Shape:
    """Describe these headers from a sample. Later batches are read only for lists that are still rare."""
    shape = Shape(dict.fromkeys(headers), is_xml=layout.textual and layout.is_sparse)
    if layout.textual:
        paths = (path for name in headers if shape.is_xml for path in reversed([*ancestors(name)]))
        shape.lists = dict.fromkeys(paths)
        return shape
    wanted = dict.fromkeys(headers, _SAMPLED_CELLS)
    for batch in batches:
        for name in wanted:
            cells = batch[name]
            _add_type(shape, name, cells.type)
            if pa.types.is_string(cells.type):
                texts = cells.drop_null()[: wanted[name]].to_pylist()
                wanted[name] -= len(texts)
                for text in (text for text in texts if text.startswith(("[", "{"))):
                    with suppress(ValueError, RecursionError):
                        _add_value(shape, name, json.loads(text))
        wanted = {
            name: left
            for name, left in wanted.items()
            if left and CellTypes.DOCUMENT in layout.cell_types(name)
        }
        if not wanted:
            break
    return shape


def _add_type(shape: Shape, path: str, kind: pa.DataType) -> None:
    if pa.types.is_struct(kind):
        for inner in kind:
            _add_type(shape, f"{path}.{inner.name}", inner.type)
    elif pa.types.is_nested(kind) and pa.types.is_struct(getattr(kind, "value_type", pa.null())):
        shape.lists[path] = None
        _add_type(shape, path, kind.value_type)
    else:
        shape.fields[path] = None


def _add_value(shape: Shape, path: str, value: object) -> None:
    if isinstance(value, dict):
        for name, inner in value.items():
            _add_value(shape, f"{path}.{name}", inner)
    elif isinstance(value, list) and (items := [item for item in value if isinstance(item, dict)]):
        shape.lists[path] = None
        for item in items:
            _add_value(shape, path, item)
    else:
        shape.fields[path] = None


def child_tables(parent: Table, catalog: Catalog) -> list[Table]:
    tables = map(catalog.get, dict.fromkeys(key.child for key in parent.referenced_by))
    return [table for table in tables if table]


def fitting_fields(fields: Iterable[str], table: Table, parent: Table, catalog: Catalog) -> list[str]:
    """Return the fields that name a column of a child table, or the code of a row that it refers to."""
    knows = header_test(ImportDefinition(str(table.name), table.name), table)
    codes = {
        loose(code[0])
        for key in table.foreign_keys
        if key.parent != parent.name and (referenced := catalog.get(key.parent))
        for code in business_keys(referenced, key.parent_columns[0])
        if len(code) == 1
    }
    return [name for name in fields if loose(name) != "id" and (knows(name) or loose(name) in codes)]


def matching_lists(shape: Shape, parent: Table, catalog: Catalog) -> list[ListMatch]:
    """Pair lists with the tables that refer to the parent, the best fit first. Each serves one pair."""
    tables = child_tables(parent, catalog) if shape.lists else []
    paths = [
        path
        for path in shape.lists
        if not set(path) & set("/[]") and (shape.is_xml or shape.lists.keys().isdisjoint(ancestors(path)))
    ]
    fits = {
        (path, place): fit
        for path in paths
        for place, table in enumerate(tables)
        if (fit := _fit(path, shape.within(path), table, parent, catalog))
    }
    found: dict[str, ListMatch] = {}
    for (path, place), fit in sorted(fits.items(), key=lambda pair: pair[1], reverse=True):
        is_tied = sum(other == fit for (rival, _), other in fits.items() if rival == path) > 1
        is_taken = any(
            match.table is tables[place] or f"{path}.".startswith(f"{other}.") or other.startswith(f"{path}.")
            for other, match in found.items()
        )
        if not is_tied and not is_taken:
            found[path] = ListMatch(_list_name(path, shape), tables[place], shape.within(path))
    return [found[path] for path in paths if path in found]


def _fit(path: str, items: Shape, table: Table, parent: Table, catalog: Catalog) -> tuple[bool, int] | None:
    """A list that is named like the table needs one field that fits. Any other needs two, and half."""
    fields = [name for name in items.fields if "." not in name and name not in items.lists]
    count = len(fitting_fields(fields, table, parent, catalog))
    is_named = is_named_like(path.rpartition(".")[2], table.name.name)
    return (is_named, count) if count >= (1 if is_named else max(2, len(fields) / 2)) else None


def _list_name(path: str, shape: Shape) -> str:
    """In XML, `lines.line` is the list `lines`, if that element holds nothing else."""
    wrapper, _, item = path.rpartition(".")
    is_wrapped = (
        wrapper
        and shape.is_xml
        and all(name.partition(".")[0] == item for name in shape.within(wrapper).fields)
    )
    return wrapper if is_wrapped else path


def is_named_like(name: str, table: str) -> bool:
    """Whether the names end in one word, singular or plural, as `lines` and `order_line` do."""
    ours, theirs = (_WORDS.split(text)[-1].lower() for text in (name, table))
    return bool(ours and theirs) and theirs in singular_and_plural(ours)


def child_hints(binding: Binding, batches: Iterable[pa.RecordBatch], catalog: Catalog) -> Iterator[str]:
    """Advise `--child` for the lists that a flat load has ignored."""
    shape = shape_of(binding.layout, binding.unknown_headers, islice(batches, 1))
    for match in matching_lists(shape, binding.table, catalog):
        name, table = match.name, match.table.name
        how = option("child", f"{name}={table}", f"children: {{{name}: {{into: CONNECTION.{table}}}}}")
        yield advice("The list {} fits the table {}. To load it too, {} {}.", name, table, PASS, how)
