"""Decides which of a feed's headers each level of its documents gets, before any row is read."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from inlade.errors import UsageError
from inlade.formats.list_tree import ListTree
from inlade.loading.feeds import HeaderTest
from inlade.loading.prepare_step import reshaped_layout
from inlade.mapping.binder import bind
from inlade.mapping.binding import Mistakes
from inlade.mapping.headers import find_header, header_test, named_sources
from inlade.mapping.names import Catalog, loose, matches
from inlade.mapping.parent_links import prefix_of
from inlade.messages import Message, advice, option
from inlade.model.child_imports import levels_of
from inlade.model.conventions import note_of, parse_note
from inlade.model.definitions import ColumnRule, ImportDefinition
from inlade.model.documents import PARENT_FIELD, RECORD, header_in
from inlade.model.feeds import Layout


@dataclass
class LevelHeaders:
    """One level's headers, under the names that its rules use."""

    definition: ImportDefinition
    layout: Layout
    is_list: bool  # its records are rows of their own. Otherwise it shares its parent's rows
    prefix: str  # before its headers in the feed
    in_feed: dict[str, str]  # each header, with the feed's name for it
    inherited: dict[str, str]  # the headers whose values the parent's row gives, with its names for them
    own: set[str] = field(default_factory=set)  # the headers that it uses, and no ancestor does
    children: list["LevelHeaders"] = field(default_factory=list)

    def __iter__(self) -> Iterator["LevelHeaders"]:
        """Yield this level and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child

    @property
    def path(self) -> str:
        return self.definition.path

    @property
    def name(self) -> str:
        """The last part of its path: `taxes` for `lines/taxes`."""
        return self.path.rpartition("/")[2]

    @property
    def group_by(self) -> list[str]:
        return [find_header(name, self.layout) for name in self.definition.group_by if self.layout.columns]

    @property
    def filled(self) -> list[str]:
        """The headers whose empty cells take the first value in their group."""
        if not self.definition.group_by:
            return []
        below = {name for child in self.children for level in child for name in level.own}
        wanted = self.own | {name for child in self.children for name in child.inherited.values()}
        wanted |= {*_named(self.definition, self.layout)} - below
        if self.definition.hooks.change_rows:
            wanted |= {*self.layout.columns} - below
        return [name for name in self.layout.columns if name in wanted and name not in self.inherited]


def is_known_header(definition: ImportDefinition, tests: Mapping[str, HeaderTest], header: str) -> bool:
    """`tests` has each level's own test, by its name.

    A list's fields have its path before them, but the rows of a group serve all levels below.
    """
    owner = ListTree(definition.read.children).owner_of(header)
    name = header.removeprefix(owner.prefix)
    if header == RECORD or owner.list_at(name):
        return True
    top = next(level for level in levels_of(definition) if level.path == owner.path)
    return any(
        tests[level.name](name) or loose(name) in map(loose, level.group_by)
        for level in (levels_of(top) if top.group_by else [top])
    )


def header_test_in(definition: ImportDefinition, catalog: Catalog | None) -> HeaderTest:
    """Return the test of an import with its children. With no catalog, only the rules name headers."""
    tests = {
        level.name: header_test(level, catalog.get(level.table) if catalog else None)
        for level in levels_of(definition)
    }
    return partial(is_known_header, definition, tests) if definition.children else tests[definition.name]


def divide_headers(definition: ImportDefinition, layout: Layout, catalog: Catalog) -> LevelHeaders:
    """`layout` has a row for each record, as `model.documents` describes, unless the import groups rows."""
    lists = ListTree(definition.read.children)
    columns: dict[str, dict[str, str]] = {level.path: {} for level in lists}
    for name in layout.columns:
        if not (lists.lists and (name == RECORD or name in columns)):
            owner = lists.owner_of(name)
            columns[owner.path][name.removeprefix(owner.prefix)] = name

    def build(level: ImportDefinition, parent: LevelHeaders | None) -> LevelHeaders:
        path = level.path
        is_list = parent is None or path in columns
        in_feed, inherited = columns.get(path, {}), {}
        if parent:
            if not is_list:
                in_feed = {
                    name: sent for name, sent in parent.in_feed.items() if name not in parent.inherited
                }
            for name in _parent_fields(level):
                # One that the parent lacks is reported when the rule is bound, if there is a row to map.
                if len(found := matches(name.removeprefix(PARENT_FIELD), parent.layout.columns)) == 1:
                    inherited[name] = found[0]
            in_feed = in_feed | {name: parent.in_feed[source] for name, source in inherited.items()}
        prefix = header_in(path, "") if is_list or not parent else parent.prefix
        renamed = _renamed(layout, in_feed, prefix)
        if parent and is_list:  # a list is whole, whatever pages the feed lacks
            renamed = replace(renamed, next_page=None)
        built = LevelHeaders(level, renamed, is_list, prefix, in_feed, inherited)
        built.children = [build(child, built) for child in level.children]
        return built

    top = build(definition, None)
    for level in (level for level in top if level.is_list):
        if level.definition.group_by:
            _share_rows(level, catalog)
        else:
            _mark_used_elsewhere(level, ())
    return top


def _share_rows(grouped: LevelHeaders, catalog: Catalog) -> None:
    """Divide the headers of flat rows among a level that groups them and its descendants."""
    users: dict[str, str] = {}  # each header, with the first level that uses it

    def visit(level: LevelHeaders, above: Collection[str]) -> None:
        definition = level.definition
        used = _used(level, catalog)
        for name in sorted(used.keys() & users.keys()):
            if used[name]:
                raise _shared_header_error(name, users[name], definition, str(used[name]))
        level.own = used.keys() - {*above, *level.inherited}
        level.inherited |= {name: name for name in above}
        users.update({name: definition.name for name in used if name not in users})
        for child in level.children:
            visit(child, {*above, *level.own})

    visit(grouped, ())
    for level in grouped:
        if level.definition.hooks.change_rows and level is not grouped:  # its hook may read any of the rest
            level.own |= {name for name in level.layout.columns if name not in (*users, *level.inherited)}
        _mark_used_elsewhere(level, users if level is grouped else level.layout.columns)


def _shared_header_error(header: str, first_user: str, child: ImportDefinition, column: str) -> UsageError:
    flagged = prefix_of(child) + column
    return UsageError(
        f"The header {header!r} would fill a column of both {first_user} and {child.name}. "
        + Message("Pass ", f"Under the `columns` of {child.name}, write ")
        + advice("{} if that is meant, ", option("map", f"{flagged}={header}", f"{column}: {header}"))
        + advice("or {} if not. ", option("ignore_column", flagged, f"{column}: false"))
        + f"If it is only for {child.table}, also leave it out of {first_user}."
    )


def _used(level: LevelHeaders, catalog: Catalog) -> dict[str, str | None]:
    """Return the headers that a level uses, each with the column that it fills by its name alone, if any."""
    definition, layout = level.definition, level.layout
    if not layout.columns:
        return {}
    table, reshaped = catalog.table(definition.table), reshaped_layout(definition, layout)
    binding = bind(definition, table, reshaped, catalog, Mistakes(collecting=True))
    used: dict[str, str | None] = dict.fromkeys(binding.used_headers & {*layout.columns})
    stated = set(map(loose, [*definition.columns, *named_sources(definition.columns)]))
    for assignment in binding.assignments:
        name, header = assignment.column.name, assignment.value.label
        if header in used and stated.isdisjoint(map(loose, (name, header))):
            used[header] = name
    unpivoted = (
        [find_header(name, layout) for name, _ in definition.unpivot.columns] if definition.unpivot else []
    )
    return used | dict.fromkeys([*level.group_by, *unpivoted])


def _mark_used_elsewhere(level: LevelHeaders, names: Collection[str]) -> None:
    by_children = (name for child in level.children for name in child.inherited.values())
    level.layout = replace(level.layout, used_elsewhere=(*names, *level.inherited, *by_children))


def _parent_fields(level: ImportDefinition) -> list[str]:
    """Return the `../` headers that a level's rules name, and those that its children reach through it."""
    through = (name.removeprefix(PARENT_FIELD) for child in level.children for name in _parent_fields(child))
    names = [*named_sources(_all_rules(level)), *through]
    return list({loose(name): name for name in names if name.startswith(PARENT_FIELD)}.values())


def _named(level: ImportDefinition, layout: Layout) -> Iterator[str]:
    for name in named_sources(_all_rules(level)):
        yield from matches(name, layout.columns)


def _all_rules(level: ImportDefinition) -> dict[str, ColumnRule]:
    conditions = filter(None, [level.where, *level.checks.values()])
    rules = [*level.columns.values(), *(ColumnRule(sql=sql) for sql in conditions)]
    return {str(place): rule for place, rule in enumerate(rules)}


def _renamed(layout: Layout, in_feed: Mapping[str, str], prefix: str) -> Layout:
    sent, held = dict(zip(layout.columns, layout.headers, strict=True)), dict(layout.held)
    conventions = []
    for noted in parse_note(layout.read_as):
        column = noted.column and noted.column.lower()
        names = [name for name, source in in_feed.items() if source.lower() == column]
        if column and not names and column.startswith(prefix.lower()):  # reshaping or a hook makes it
            names = [column[len(prefix) :]]
        conventions += [replace(noted, column=name) for name in names] if column else [noted]
    return replace(
        layout,
        columns=tuple(in_feed),
        headers=tuple(sent[name] if name == source else name for name, source in in_feed.items()),
        held=tuple((name, held[source]) for name, source in in_feed.items() if source in held),
        read_as=note_of(conventions),
        key=tuple(name for name in layout.key if name in in_feed),
    )
