"""Drafts one import, with the key, the look-ups and the children that its feed and its table suggest."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from inlade.errors import FeedError, UsageError
from inlade.loading.documents.headers import divide_headers
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Input, Lookup, Mistakes
from inlade.mapping.child_tables import Shape, child_tables, fitting_fields, matching_lists, shape_of
from inlade.mapping.headers import (
    business_keys,
    complete_rules,
    foreign_key_of,
    header_test,
    referenced_column,
    stem_of,
)
from inlade.mapping.names import Catalog, listed, loose, matches
from inlade.mapping.parent_links import position_columns
from inlade.mapping.value_binder import unfilled_mandatory
from inlade.messages import for_project
from inlade.model.child_imports import as_child, with_children
from inlade.model.definitions import ColumnRule, ImportDefinition, LookupRule
from inlade.model.feeds import Layout, ancestors
from inlade.model.tables import Kind, Table
from inlade.sources.files import open_files
from inlade.tools.init.yaml_text import (
    comment,
    indented,
    into_line,
    yaml_key,
    yaml_list,
    yaml_value,
)

_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ID_WORDS = {"id", "pk", "fk", "ref"}

_POSITION_NAMES = {"position", "pos", "lineno", "linenumber", "seq", "seqno", "sequence", "sortorder"}


@dataclass(frozen=True)
class Draft:
    lines: list[str]  # those that follow `from`
    open_questions: list[str] = field(default_factory=list)  # with any, the import cannot run
    has_guess: bool = False
    tables: tuple[str, ...] = ()  # that it and its children fill


@dataclass(frozen=True)
class _Level:
    """An import or a child, bound with the columns that were guessed for it."""

    binding: Binding
    questions: list[str]
    children: "tuple[_Level, ...]" = ()
    group_by: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        link = self.binding.definition.link
        return link.name if link else ""

    @property
    def definition(self) -> ImportDefinition:
        parent = replace(self.binding.definition, group_by=self.group_by)
        return with_children(parent, [child.definition for child in self.children])


def draft_import(files: Sequence[str], table: Table, catalog: Catalog, unfed: Collection[str]) -> Draft:
    """`unfed` has the tables without a feed of their own. Only they can take the rows of a flat file."""
    definition = ImportDefinition(table.name.name, table.name)
    try:
        with open_files(files, definition.read, header_test(definition, table)) as feed:
            top = _bound(definition, table, feed.layout, catalog)
            spare = top.binding.unknown_headers if table.referenced_by else ()
            shape = shape_of(feed.layout, spare, feed.batches if spare else ())
    except (FeedError, UsageError) as error:
        return Draft([into_line(table.name)], [for_project(str(error))])
    top = _with_lists(top, shape, catalog)
    if not top.children and not shape.lists and (top := _with_groups(top, catalog, unfed)).children:
        try:
            divide_headers(top.definition, feed.layout, catalog)
        except UsageError as error:
            top = replace(top, questions=[*top.questions, for_project(str(error))])
    return _written(top, catalog)


def _bound(definition: ImportDefinition, table: Table, layout: Layout, catalog: Catalog) -> _Level:
    first = bind(definition, table, layout, catalog, Mistakes(collecting=True))
    guesses = dict(_guesses(first, catalog))
    if definition.link and (position := _position(first, guesses)):
        guesses[position] = ColumnRule(position=True)
    definition = replace(definition, columns={**definition.columns, **guesses})
    if definition.link:
        definition = replace(definition, key=_key_within_parent(first, guesses))
    mistakes = Mistakes(collecting=True)
    binding = bind(definition, table, layout, catalog, mistakes)
    return _Level(binding, [for_project(mistake.message) for mistake in dict.fromkeys(mistakes.found)])


def _child(
    parent: _Level, name: str, table: Table, layout: Layout, catalog: Catalog, ignored: Sequence[str] = ()
) -> _Level:
    alone = ImportDefinition(name, table.name, columns=dict.fromkeys(ignored, ColumnRule(ignored=True)))
    return _bound(as_child(parent.binding.definition, name, alone), table, layout, catalog)


def _with_lists(level: _Level, shape: Shape, catalog: Catalog) -> _Level:
    """Add a child for each list that fits a table, and so on downward."""
    children = []
    for match in matching_lists(shape, level.binding.table, catalog):
        items = match.items
        lists = () if items.is_xml else items.lists
        fields = tuple(
            name for name in {**items.fields, **items.lists} if name in items.fields or name in lists
        )
        fields = tuple(name for name in fields if not any(outer in lists for outer in ancestors(name)))
        child = _child(level, match.name, match.table, Layout(fields, fields, textual=True), catalog)
        children.append(_with_lists(child, items.only(child.binding.unknown_headers), catalog))
    names = tuple(f"{child.name}." for child in children)
    return _with_children(
        level, children, [h for h in level.binding.unknown_headers if f"{h}.".startswith(names)], catalog
    )


def _with_groups(level: _Level, catalog: Catalog, unfed: Collection[str]) -> _Level:
    """Add the one child table that the spare headers of a flat file fill, and so on downward."""
    binding, parent = level.binding, level.binding.table
    group_by = _key_headers(binding)
    spare, fits = binding.unknown_headers, []
    for table in child_tables(parent, catalog) if spare and group_by else ():
        if table.name.name not in unfed or table.name == parent.name:
            continue
        # A header that both levels know is the parent's, unless the child cannot do without it.
        above = [name for name in binding.layout.columns if name not in spare]
        needed = {
            *unfilled_mandatory(table, ()),
            *(name for key in table.foreign_keys if key.parent == parent.name for name in key.columns),
        }
        shared = [column.name for column in table.stored_columns if matches(column.name, above)]
        ignored = [name for name in shared if name not in needed]
        layout = replace(binding.layout, used_elsewhere=tuple(above))
        child = _child(level, re.sub(r"[/\[\]]", "_", table.name.name), table, layout, catalog, ignored)
        filled = [assignment.column.name for assignment in child.binding.assignments]
        count = len(fitting_fields(spare, table, parent, catalog))
        is_keyed = not set(_key_headers(child.binding)).isdisjoint(spare)
        if count >= (1 if is_keyed else 2) and not unfilled_mandatory(table, filled):
            fits.append((count, child))
    best = [child for count, child in fits if count == max(count for count, _ in fits)]
    if len(best) != 1:
        return level
    child = _with_groups(best[0], catalog, {*unfed} - {parent.name.name})
    used = [name for name in spare if name not in child.binding.unknown_headers]
    # The parent reports the headers that no level uses.
    child = _with_children(child, child.children, spare, catalog)
    return replace(_with_children(level, [child], used, catalog), group_by=group_by)


def _with_children(
    level: _Level, children: Sequence[_Level], headers: Sequence[str], catalog: Catalog
) -> _Level:
    """Bind again, so that the `headers` which other levels use are not reported as unknown."""
    binding = level.binding
    if headers:
        layout = replace(binding.layout, used_elsewhere=(*binding.layout.used_elsewhere, *headers))
        binding = bind(binding.definition, binding.table, layout, catalog, Mistakes(collecting=True))
    return replace(level, binding=binding, children=tuple(children))


def _key_headers(binding: Binding) -> tuple[str, ...]:
    """Return the headers that give the key, or none if a position is a part of it."""
    headers: list[str] = []
    for part in binding.key:
        values = [by.value for by in part.value.by] if isinstance(part.value, Lookup) else [part.value]
        for value in values:
            if not isinstance(value, Input) or value.rule.position:
                return ()
            headers += filter(None, [value.rule.source])
    return tuple(dict.fromkeys(headers))


def _filled(binding: Binding, guesses: Collection[str]) -> set[str]:
    return {*guesses, *(assignment.column.name for assignment in binding.assignments)}


def _position(binding: Binding, guesses: Collection[str]) -> str | None:
    """Return the column that must number the children, as the feed gives no such number."""
    table, filled = binding.table, _filled(binding, guesses)
    link = [value.column.name for value in binding.link]
    free = [name for name in position_columns(table, link) if name not in filled] or [
        column.name
        for column in table.stored_columns
        if loose(column.name) in _POSITION_NAMES
        and column.type.kind is Kind.INTEGER
        and column.name not in filled
    ]
    has_key = any({*link} < {*key.columns} <= filled for key in table.unique_keys) or binding.key
    needed = [name for name in free if not has_key or name in unfilled_mandatory(table, filled)]
    return needed[0] if len(needed) == 1 else None


def _key_within_parent(binding: Binding, guesses: dict[str, ColumnRule]) -> tuple[str, ...]:
    """Of several keys, prefer the one within the parent that the feed itself supplies."""
    link, filled = {value.column.name for value in binding.link}, _filled(binding, guesses)
    positions = {name for name, rule in guesses.items() if rule.position}
    keys = [key.columns for key in binding.table.unique_keys if link < {*key.columns} <= filled]
    keys = [key for key in keys if positions.isdisjoint(key)] or ([] if binding.key else keys)
    return keys[0] if len(keys) == 1 else ()


def _written(level: _Level, catalog: Catalog) -> Draft:
    binding = level.binding
    definition, table, guesses = binding.definition, binding.table, binding.definition.columns
    link = {value.column.name for value in binding.link}
    # The binder fills the rest of a composite foreign key itself, and must go on doing so.
    from_headers = complete_rules(guesses, table, binding.layout, catalog, Mistakes(collecting=True))
    columns = [
        line + ("  # a guess from the header's name" if name in guesses else "")
        for name, line in _lookups(binding)
        if name in from_headers and name not in link
    ]
    for name, rule in guesses.items():
        if rule.position:
            columns.append(f"{yaml_key(name)}: {{position: true}}  # a guess, as the feed has no such number")
        if rule.ignored:
            columns.append(f"{yaml_key(name)}: false  # a guess that the header is only the parent's")
    lines = [into_line(table.name)]
    lines += [f"group_by: {yaml_list(level.group_by)}"] if level.group_by else []
    lines += [f"key: {yaml_list(binding.key_columns)}"] if binding.key else []
    lines += ["columns:", *indented(columns)] if columns else []
    for warning in binding.warnings:
        lines += comment(for_project(warning))
    filled = _filled(binding, [*from_headers, *guesses])
    free = [
        column.name
        for column in table.stored_columns
        if column.name not in filled and not column.generated_id
    ]
    lines += comment(f"Columns that nothing fills: {listed(free, 50)}.") if free else []
    if definition.link:
        lines.append("# prune: true  # delete the stored children that their parent no longer has")
    draft = Draft(
        lines + ["children:"] * bool(level.children),
        level.questions,
        bool(guesses or level.group_by),
        (table.name.name,),
    )
    for child in level.children:
        below = _written(child, catalog)
        draft = Draft(
            [*draft.lines, *indented([f"{yaml_key(child.name)}:", *indented(below.lines)])],
            draft.open_questions + below.open_questions,
            draft.has_guess or below.has_guess,
            draft.tables + below.tables,
        )
    return draft


def _lookups(binding: Binding) -> Iterator[tuple[str, str]]:
    for assignment in binding.assignments:
        if isinstance(assignment.value, Lookup) and assignment.value.by:
            name, part = assignment.column.name, assignment.value.by[0]
            if isinstance(part.value, Input) and part.value.rule.source is not None:
                header, by = yaml_value(part.value.rule.source), yaml_value(part.column.name)
                yield name, f"{yaml_key(name)}: {{from: {header}, lookup: {by}}}"


def _guesses(binding: Binding, catalog: Catalog) -> Iterator[tuple[str, ColumnRule]]:
    """A mandatory reference takes the one spare header that names its parent, as `iso_country` does.

    Failing that, a child's takes the header that is named like the parent's code, as `sku` is.
    """
    table = binding.table
    words = {header: set(map(loose, _WORDS.split(header))) for header in binding.unknown_headers}
    found = {}
    for name in unfilled_mandatory(table, _filled(binding, ())):
        key = foreign_key_of(table, name)
        parent = catalog.get(key.parent) if key else None
        if key and parent and len(key.columns) == 1:
            codes = business_keys(parent, referenced_column(key, name))
            if [len(code) for code in codes] != [1]:
                continue
            headers = [header for header, header_words in words.items() if stem_of(name) in header_words]
            if binding.definition.link and not headers:
                headers = matches(codes[0][0], list(words))
            # A sender's ids could match codes by chance, and nothing would show it.
            if len(headers) == 1 and not words[headers[0]] & _ID_WORDS:
                found[name] = (codes[0][0], headers[0])
    for name, (code, header) in found.items():
        if sum(header == other for _, other in found.values()) == 1:
            yield name, ColumnRule(lookup=LookupRule(((code, ColumnRule(source=header)),)))
