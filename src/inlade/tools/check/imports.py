"""Checks one import against its feed's headers and its table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import duckdb
import pyarrow as pa

from inlade.changes.absent_rows import within_columns
from inlade.changes.soft_delete import soft_columns
from inlade.errors import InladeError, UsageError
from inlade.loading import hooks
from inlade.loading.context import Database
from inlade.loading.documents.headers import is_known_header
from inlade.loading.documents.mistakes import levels_with_headers, lookups_in_children
from inlade.loading.feeds import HeaderTest, known_to_any
from inlade.loading.guards.baseline import NewLoad, next_baseline, reload_warnings
from inlade.loading.guards.measures import columns_of
from inlade.loading.incremental.positions import state_of
from inlade.loading.partitions.sets import Partitioner
from inlade.loading.prepare_step import reshaped_layout
from inlade.loading.prune import check_removal
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Input, Mistake, Mistakes, Value, walk
from inlade.mapping.casts import Spelling, check_spelling
from inlade.mapping.constants import cast_constant
from inlade.mapping.expressions import Expression, names_in, referenced_columns
from inlade.mapping.headers import find_header, header_test, needs_header
from inlade.mapping.keys import covering_key
from inlade.mapping.names import Catalog, find_column, loose, matches
from inlade.mapping.parent_links import link_columns, require_separate_scopes
from inlade.mapping.value_binder import unfilled_mandatory
from inlade.model.definitions import ColumnRule, Hooks, ImportDefinition, Mode, NewColumns, Prune
from inlade.model.feeds import Layout, ReadOptions
from inlade.model.sources import FileFeed, is_incremental
from inlade.model.tables import Table
from inlade.project.definitions import Keys, Place, ProjectFile, ProjectImport
from inlade.runs.assembler import mapping_digest
from inlade.runs.home import home_of
from inlade.sources.sql import SqlSource
from inlade.tools.check.feeds import NoFeedError, check_reading, layouts_of
from inlade.tools.check.findings import Finding, Severity


class ImportCheck:
    def __init__(
        self, subject: ProjectImport, database: Database | None, child: ImportDefinition | None = None
    ) -> None:
        """Without a database, only the checks that need none are made. `child` is the level to check."""
        self.subject = subject
        self.database = database
        self.table: Table | None = None
        self.binding: Binding | None = None  # to the feed's own headers, if it has no mistake
        self._definition = child or subject.definition
        self._children = [ImportCheck(subject, database, child) for child in self._definition.children]
        self._errors = Mistakes(collecting=True)
        self._warnings: list[Mistake] = []
        try:
            if database:
                find = database.catalog.get if self._definition.create else database.catalog.table
                self.table = find(self._definition.table)
        except InladeError as error:
            self._errors.add(str(error), "into")

    @property
    def definition(self) -> ImportDefinition:
        return self._definition

    def levels(self) -> Iterator["ImportCheck"]:
        """Yield this check, and those of all children below it."""
        yield self
        for child in self._children:
            yield from child.levels()

    def header_test(self) -> HeaderTest:
        tests = {level.definition.name: header_test(level.definition, level.table) for level in self.levels()}
        return (
            partial(is_known_header, self._definition, tests) if self._children else tests[self.subject.name]
        )

    def run(self, header_tests: Sequence[HeaderTest], sources: Mapping[str, SqlSource]) -> None:
        with self._errors.at("from"):
            _check_formats(self._definition.read, self._errors)
        layouts = self._layouts(known_to_any(header_tests), sources)
        if not self._children:
            self._check_level(layouts, can_bind=True)
            return
        is_linked = self._check_links()
        divided = self._divided(layouts) if is_linked else {}
        for level in self.levels():
            level._check_level(divided.get(level.definition.name, []), can_bind=is_linked)

    def _check_links(self) -> bool:
        """Return whether every level has its table, and every child a way to refer to its parent."""
        levels = list(self.levels())
        if not self.database or not all(level.table for level in levels):
            for level in levels if self.database else ():
                if not level.table and level.definition.create:
                    level._errors.add("A child's table must exist, to refer to its parent's.", "create")
            return False
        for level in levels[1:]:
            with level._errors.at("foreign_key"):
                link_columns(level.definition, self.database.catalog)
        with self._errors.at("children"):
            require_separate_scopes(self._definition, self.database.catalog)
        return not any(level._errors.found for level in levels[1:])

    def _divided(self, layouts: Sequence[Layout]) -> dict[str, list[Layout]]:
        """Return the layouts of each level whose headers are known, by its name."""
        assert self.database is not None
        divided: dict[str, list[Layout]] = {}
        for layout in layouts:
            with self._errors.at("group_by" if self._definition.group_by else "children"):
                for level in levels_with_headers(self._definition, layout, self.database.catalog):
                    divided.setdefault(level.definition.name, []).append(level.layout)
        for child in self._children if divided and all(layout.is_sparse for layout in layouts) else ():
            if child.definition.name not in divided:
                message = "No record of the feed has an item in this list, so its headers are not checked."
                child._warnings.append(Mistake((), message))
        return divided

    def _check_level(self, layouts: list[Layout], can_bind: bool) -> None:
        definition, errors = self._definition, self._errors
        check_hooks(definition.hooks, errors)
        if definition.partitions and definition.partitions.function:
            with errors.at("partitions"):
                hooks.resolved(definition.partitions.function)
        layouts = self._reshaped(layouts)
        for layout in layouts:
            if definition.split:
                with errors.at("split"):
                    find_header(definition.split.column, layout)
            if definition.partitions:
                with errors.at("partitions"):
                    Partitioner(definition, layout, 1)
        is_assumed = not layouts or bool(definition.hooks.change_rows)
        for layout in [_assumed_layout(definition, self.table)] if is_assumed else layouts:
            _check_rules(definition, layout, errors)
            try:
                if self.database and self.table and can_bind:
                    self._check_binding(self.table, layout, self.database.catalog, is_assumed)
            except InladeError as error:
                errors.add(str(error), "into")

    def findings(self) -> Iterator[Finding]:
        for mistake in (*self._errors.found, *self._warnings):
            severity: Severity = "warning" if mistake in self._warnings else "error"
            yield Finding(severity, self._place(mistake.keys), mistake.message, self._definition.name)
        for child in self._children:
            yield from child.findings()

    def place_of(self, *keys: str) -> Place:
        return self.subject.place_of(*self._own_keys, *keys)

    @property
    def _own_keys(self) -> Keys:
        names = self._definition.link.path.split("/") if self._definition.link else []
        return tuple(key for name in names for key in ("children", name))

    def _place(self, keys: Keys) -> Place:
        """The definition does not tell which of two forms the file uses, so both are tried."""
        forms = [keys]
        if keys[-1:] == ("on_insert",):
            forms.append((*keys[:-1], "sql"))
        if keys[-4:-2] == ("lookup", "by"):
            forms.append((*keys[:-4], keys[-1]))
        stated = (form for form in forms if (*self._own_keys, *form) in self.subject.places)
        return self.place_of(*next(stated, keys))

    def _layouts(self, is_known: HeaderTest, sources: Mapping[str, SqlSource]) -> list[Layout]:
        read, errors = self._definition.read, self._errors
        known = len(errors.found)
        for key in ("delimiter", "quote", "escape", "encoding"):
            with errors.at("from", key):
                check_reading(ReadOptions(**{key: getattr(read, key)}))
        try:
            if len(errors.found) == known:
                return list(dict.fromkeys(layouts_of(self.subject.source, read, is_known, sources)))
        except NoFeedError as absence:
            self._warnings.append(Mistake(("from",), "The feed's headers are not checked. " + str(absence)))
        except InladeError as error:
            errors.add(str(error), "from")
        return []

    def _reshaped(self, layouts: list[Layout]) -> list[Layout]:
        """A layout that cannot be unpivoted is left out, as its columns are then unknown."""
        definition, reshaped = self._definition, []
        for layout in layouts:
            with self._errors.at("fill_down"):
                reshaped_layout(replace(definition, unpivot=None), layout)
            with self._errors.at("unpivot"):
                reshaped.append(reshaped_layout(replace(definition, fill_down=None), layout))
        return reshaped

    def _check_binding(self, table: Table, layout: Layout, catalog: Catalog, is_assumed: bool) -> None:
        definition, mistakes = self._definition, Mistakes(collecting=True)
        if is_assumed:
            definition = replace(definition, new_columns=NewColumns.IGNORE)
        binding = bind(definition, table, layout, catalog, mistakes)
        # Which key the feed supplies cannot be told without its headers.
        key_is_open = is_assumed and not definition.key
        reported = {mistake.message for mistake in self._errors.found}
        for mistake in dict.fromkeys(mistakes.found):
            if mistake.message not in reported and not (key_is_open and mistake.keys in (("key",), ())):
                self._errors.found.append(mistake)
        if not is_assumed:
            self.binding = None if mistakes.found else binding
            self._warnings += [Mistake(("from",), message) for message in binding.warnings]
        if not key_is_open:
            self._check_index(table, binding.key_columns)
        for name, _, note in lookups_in_children(binding, catalog):
            self._warnings.append(Mistake(("columns", name), note))
        self._check_constants(binding, reported)
        self._check_removal(binding)

    def _check_index(self, table: Table, key: tuple[str, ...]) -> None:
        is_indexed = any(index and index[0] in key for index in table.indexes) or covering_key(table, key)
        if key and not is_indexed:
            message = (
                f"No index of {table.name} serves the key ({', '.join(key)}), so each run reads the whole "
                "table, and keeps other writers waiting. Create a unique index on it."
            )
            self._warnings.append(Mistake(("key",), message))

    def _check_constants(self, binding: Binding, reported: set[str]) -> None:
        definition, mistakes = self._definition, Mistakes(collecting=True)

        def check(value: Value) -> None:
            for cell_input in (inner for inner in walk(value) if isinstance(inner, Input)):
                rule = cell_input.rule
                texts: dict[Keys, str | None] = {("values", cell): text for cell, text in rule.values.items()}
                texts |= {("value",): rule.constant or None, ("default",): rule.default}
                for keys, text in texts.items():
                    with mistakes.at(*keys):
                        if text is not None:
                            cast_constant(cell_input.column, text, rule.timezone or definition.read.timezone)

        for column, value in binding.scope:
            with mistakes.at("prune", "scope", column.name):
                check(value)
        reported = reported | {mistake.message for mistake in mistakes.found}  # a scope also fills its column
        self._errors.found += mistakes.found
        mistakes.found = []
        for assignment in binding.assignments:
            name = assignment.column.name
            with mistakes.at("columns", next(iter(matches(name, list(definition.columns))), name)):
                check(assignment.value)
        self._errors.found += [mistake for mistake in mistakes.found if mistake.message not in reported]

    def _check_removal(self, binding: Binding) -> None:
        """Run the loader's own checks, one column at a time so that no mistake hides the next."""
        prune, at = self._definition.prune, self._errors.at

        def pruning(part: Prune) -> Binding:
            return replace(binding, definition=replace(self._definition, prune=part))

        with at("prune" if prune else "mode"):
            check_removal(pruning(Prune()) if prune else binding)
        if prune is None:
            return
        for name in prune.within:
            with at("prune", "within"):
                rules = self._definition.columns
                # A column that has a rule is filled, or else its fault has been reported.
                find_column(binding.table, name)
                if all(rules[spelt].ignored for spelt in matches(name, list(rules))):
                    within_columns(pruning(Prune(within=(name,))))
        restore = {}
        for name, text in prune.restore.items():
            with at("prune", "restore", name):
                restore[find_column(binding.table, name).name] = text
        for name, text in prune.set.items():
            with at("prune", "set", name):
                soft_columns(pruning(Prune(set={name: text}, restore=restore)))


def check_hooks(named: Hooks, mistakes: Mistakes) -> None:
    for key, hook in vars(named).items():
        if hook:
            with mistakes.at(key):
                hooks.resolved(hook)


def check_baseline(project: ProjectFile, check: ImportCheck) -> Iterator[Finding]:
    """Warn if an incremental import's earlier rows are due to be loaded again."""
    entry, binding, baseline = check.subject, check.binding, None
    mode = entry.definition.mode
    keeps_rows_current = mode not in (Mode.APPEND, Mode.DELETE)
    if not (check.database and check.table and is_incremental(entry.source) and keeps_rows_current):
        return
    with suppress(InladeError):  # the run will report it
        run_files = home_of(project).run_files()
        baseline = state_of(run_files, check.database, entry.definition, check.table).baseline
    increment = NewLoad(
        str(check.table.name),
        mode,
        is_own_feed=True,
        is_incremental=True,
        is_of_files=isinstance(entry.source, FileFeed),
        columns=columns_of(binding, binding.layout, binding.layout) if binding else None,
    )
    if baseline and (moved := next_baseline(baseline, increment)):
        for note in reload_warnings(moved, mapping_digest(entry.definition)):
            yield Finding("warning", entry.place, note, entry.name)


def _check_formats(options: ColumnRule | ReadOptions, mistakes: Mistakes) -> None:
    for key, spelling in (
        ("thousands", Spelling(decimal=options.decimal, thousands=options.thousands)),
        ("date_format", Spelling(date_format=options.date_format)),
        ("currency", Spelling(currency=options.currency)),
        ("timezone", Spelling(timezone=options.timezone)),
    ):
        with mistakes.at(key):
            check_spelling(spelling)


def _check_rules(definition: ImportDefinition, layout: Layout, mistakes: Mistakes) -> None:
    """Check the import's SQL, formats and named headers, which needs no database."""
    for keys, rule in _rules(definition):
        with mistakes.at(*keys):
            _check_formats(rule, mistakes)
            if rule.source is not None:
                with mistakes.at("from"):
                    find_header(rule.source, layout)
    for keys, sql, as_type in _expressions(definition):
        with mistakes.at(*keys):
            _compile(sql, layout, as_type)


def _assumed_layout(definition: ImportDefinition, table: Table | None) -> Layout:
    """For a feed whose headers are unknown, assume that it has every header which the import needs."""
    names = [rule.source for _, rule in _rules(definition) if rule.source is not None]
    for _, sql, _ in _expressions(definition):
        with suppress(UsageError):
            names += names_in(sql)
    if table:
        prune = definition.prune
        needed = [*definition.key, *filter(None, [definition.newer]), *(prune.within if prune else ())]
        needed += [name for name, rule in definition.columns.items() if needs_header(rule)]
        history = definition.history
        bounds = [*filter(None, (history.start, history.end, history.current))] if history else []
        needed += [name for name in unfilled_mandatory(table, ()) if not matches(name, bounds)]
        filled = [name for name, rule in definition.columns.items() if not needs_header(rule)]
        filled += filter(None, [definition.version_column, definition.touch_column])
        columns = [column.name for column in table.stored_columns]
        names += [name for name in columns if matches(name, needed) and not matches(name, filled)]
    # The last spelling wins, which is the column's own.
    headers = tuple({loose(name): name for name in names}.values())
    return Layout(headers, headers, textual=False)


def _rules(definition: ImportDefinition) -> Iterator[tuple[Keys, ColumnRule]]:
    def within(keys: Keys, rule: ColumnRule) -> Iterator[tuple[Keys, ColumnRule]]:
        yield keys, rule
        if rule.lookup:
            for name, part in rule.lookup.by:
                yield from within((*keys, "lookup", "by", name or ""), part)
            for name, part in rule.lookup.on_create.items():
                yield from within((*keys, "lookup", "on_create", name), part)

    for name, rule in definition.columns.items():
        yield from within(("columns", name), rule)


def _expressions(definition: ImportDefinition) -> Iterator[tuple[Keys, str, str | None]]:
    """Yield each SQL expression, with its keys in the project file and the type that it must have."""
    if definition.where:
        yield ("where",), definition.where, "boolean"
    yield from ((("checks", name), sql, "boolean") for name, sql in definition.checks.items())
    for keys, rule in _rules(definition):
        if rule.sql:
            yield (*keys, "on_insert" if rule.insert_only else "sql"), rule.sql, None


def _compile(sql: str, layout: Layout, as_type: str | None) -> None:
    types_are_known = not referenced_columns(sql, layout.columns) or layout.textual
    cell = pa.string() if types_are_known else pa.null()
    try:
        Expression.compile(sql, pa.schema((name, cell) for name in layout.columns), as_type)
    except UsageError as error:
        # A function or type that does not exist is wrong whatever the cells hold.
        if types_are_known or isinstance(error.__context__, duckdb.CatalogException):
            raise
