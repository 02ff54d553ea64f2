"""Binds an import to its table and to a feed's headers, before any row is read."""

from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import replace

from inlade.errors import UsageError
from inlade.mapping.binding import Assignment, Binding, KeyPart, Mistakes, Period, Value
from inlade.mapping.expressions import referenced_columns
from inlade.mapping.headers import code_keys, complete_rules, find_header, foreign_key_of, referenced_column
from inlade.mapping.keys import choose_key, covering_key, equality_of, is_generated_key, key_condition
from inlade.mapping.names import Catalog, find_column, listed, matches, nearest
from inlade.mapping.parent_links import columns_for_children, link_columns, position_columns, prefix_of
from inlade.mapping.periods import bind_period, check_history, without_period
from inlade.mapping.stamps import StampOrigin
from inlade.mapping.value_binder import ValueBinder, unfilled_mandatory
from inlade.messages import (
    PASS,
    Message,
    Option,
    advice,
    joined,
    key_option,
    map_option,
    mode_option,
    on_insert_option,
    option,
)
from inlade.model.definitions import ColumnRule, ImportDefinition, Mode, NewColumns
from inlade.model.feeds import STAMP, CellTypes, Layout, ancestors
from inlade.model.tables import Column, Kind, Table

_TOUCH_KINDS = (Kind.TIMESTAMPTZ, Kind.TIMESTAMP, Kind.DATE, Kind.TEXT, Kind.INTEGER)
_NEWER_KINDS = (*_TOUCH_KINDS, Kind.DECIMAL, Kind.FLOAT)


def bind(
    definition: ImportDefinition,
    table: Table,
    layout: Layout,
    catalog: Catalog,
    mistakes: Mistakes | None = None,
) -> Binding:
    """Resolve every name in the definition against the table and the feed.

    If `mistakes` collects any, the binding lacks the parts that they concern and must not be loaded.
    """
    if not layout.is_stamped or any(column.name == STAMP for column in table.columns):
        return _Binder(definition, table, layout, catalog, mistakes or Mistakes()).binding()
    from inlade.mapping.stamped_imports import require_takes_stamps, without_conversions

    require_takes_stamps(definition, layout)
    definition = without_conversions(definition, layout.columns)
    binding = _Binder(definition, table, layout, catalog, mistakes or Mistakes(), is_stamped=True).binding()
    return replace(binding, stamp_origin=StampOrigin.of(catalog.target, table.name))


class _Binder:
    def __init__(
        self,
        definition: ImportDefinition,
        table: Table,
        layout: Layout,
        catalog: Catalog,
        mistakes: Mistakes,
        is_stamped: bool = False,
    ) -> None:
        self._is_stamped = is_stamped
        self._definition = definition
        self._prefix = prefix_of(definition)
        self._table = table
        self._layout = layout
        self._catalog = catalog
        self._mistakes = mistakes
        self._warnings: list[str] = []
        self._key: tuple[str, ...] = ()
        self._period: Period | None = None
        self._keyed = table  # with the unique keys that rows are matched by
        self._stated: dict[str, str] = {}  # each column, as the definition spells it
        self._used = {STAMP} if is_stamped else set()
        for spelling, rule in definition.columns.items():
            with mistakes.at("columns", spelling):
                self._used |= self._sources(rule)
                if self._stated.setdefault(find_column(table, spelling).name, spelling) != spelling:
                    raise UsageError(
                        f"One column of {table.name} is mapped twice, under different spellings."
                    )
        stated_rules = {name: definition.columns[spelling] for name, spelling in self._stated.items()}
        with mistakes.at("foreign_key"):
            stated_rules |= self._link_rules()
        self._rules = complete_rules(stated_rules, table, layout, catalog, mistakes, self._prefix, is_stamped)
        self._used |= {source for rule in self._rules.values() for source in self._sources(rule)}

    def binding(self) -> Binding:
        definition, table, at = self._definition, self._table, self._mistakes.at
        version = touch = newer = None
        with at("version_column"):
            kinds = (Kind.INTEGER, Kind.DECIMAL)
            version = self._managed_column(definition.version_column, option("version_column"), kinds)
        with at("touch_column"):
            touch = self._managed_column(definition.touch_column, option("touch_column"), _TOUCH_KINDS)
        self._check_positions()
        if definition.history:
            with at("history"):
                self._period = bind_period(definition.history, table, definition.read.timezone)
                self._keyed = without_period(table, self._period)
        self._drop_computed()
        self._complete_composite_references()
        self._fill_scope_columns()
        self._choose_key()
        self._drop_senders_id()
        with at("newer"):
            newer = self._newer_column()
        if definition.mode is Mode.DELETE and self._key:
            wanted = {*self._key, newer.name if newer else None}
            self._rules = {name: rule for name, rule in self._rules.items() if name in wanted}
        self._require_mandatory([column.name for column in (version, touch) if column] + self._bounds())
        if not self._rules:
            self._mistakes.add(self._with_unknown_headers(f"No header fills a column of {table.name}."))
        values, scope = self._bind_values()
        self._report_unknown_headers()
        referenced: tuple[str, ...] = ()
        with at("children"):
            referenced = columns_for_children(definition, self._catalog)
        binding = Binding(
            definition=definition,
            table=table,
            layout=self._layout,
            assignments=tuple(
                Assignment(table.column(name), value, self._rules[name].insert_only)
                for name, value in values.items()
            ),
            key=tuple(
                KeyPart(
                    table.column(name),
                    values[name],
                    equality_of(self._keyed, self._key, name, definition.key_ignores_case),
                )
                for name in self._key
                if values.keys() >= set(self._key)
            ),
            key_is_unique=self._key_is_unique(),
            scope=scope,
            version=version,
            touch=touch,
            newer=newer,
            unknown_headers=self._unused_headers(),
            warnings=tuple(self._warnings),
            used_headers=frozenset(self._used),
            referenced=referenced,
            period=self._period,
        )
        with at("history"):
            check_history(binding, self._stated)
        return binding

    def _bounds(self) -> list[str]:
        """The columns of the period, which are no part of the key and need no header."""
        return list(self._period.columns) if self._period else []

    def _link_rules(self) -> dict[str, ColumnRule]:
        """Return the rules that fill a child's foreign key from its parent."""
        columns = link_columns(self._definition, self._catalog) if self._definition.link else {}
        for name in columns.keys() & self._stated.keys():
            raise UsageError(f"{self._table.name}.{name} is filled from the parent, so it cannot be mapped.")
        self._stated |= {name: name for name in columns}
        return {name: ColumnRule(parent_column=referenced) for name, referenced in columns.items()}

    def _link(self) -> list[str]:
        return [name for name, rule in self._rules.items() if rule.parent_column]

    def _check_positions(self) -> None:
        for name in (name for name, rule in self._rules.items() if rule.position):
            if not self._definition.link:
                self._mistakes.add(f"{name} takes a `position`, which only a child has.", "columns", name)
            elif self._table.column(name).type.kind not in (Kind.INTEGER, Kind.DECIMAL, Kind.TEXT):
                self._mistakes.add(f"{name} cannot hold a `position`, which is a number.", "columns", name)

    def _child_key(self, stated: list[str], supplied: Collection[str]) -> list[str]:
        """A child's key holds within its parent, unless the table makes it unique by itself."""
        table = self._keyed
        link = self._link()
        if stated:
            is_unique = covering_key(table, stated) or key_condition(table, stated)
            return stated if is_unique else [*link, *stated]
        has_key = covering_key(table, supplied) or key_condition(table, supplied)
        if has_key or not self._definition.mode.keyed:
            return []
        if positions := [name for name, rule in self._rules.items() if rule.position]:
            return [*link, positions[0]]
        key = option("key", f"{self._prefix}COLUMN", "key")
        position = option("position", f"{self._prefix}COLUMN", "position: true")
        replacing = mode_option("replace", self._prefix)
        raise UsageError(
            f"The feed supplies no unique key of {table.name}, so a parent's children cannot be told apart. "
            + advice("Name the columns that do with {}, or number the children with {}. ", key, position)
            + advice("With {}, each parent's children are deleted and inserted anew.", replacing)
        )

    def _choose_key(self) -> None:
        definition = self._definition
        supplied = [name for name, rule in self._rules.items() if not rule.insert_only or self._sources(rule)]
        known = []
        for place, name in enumerate(definition.key):
            with self._mistakes.at("key", str(place)):
                known.append(find_column(self._table, name).name)
        if definition.key and not known:
            return
        try:
            stated = [name for name in known if name not in self._bounds()]
            named = self._child_key(stated, supplied) if definition.link else stated
            if self._is_stamped and not named and definition.mode.keyed:
                from inlade.mapping.stamped_imports import stamped_key

                named = list(stamped_key(self._keyed, supplied))
            key = choose_key(replace(definition, key=tuple(named)), self._keyed, supplied)
            self._key = key if len(known) == len(definition.key) else ()
        except UsageError as error:
            self._mistakes.add(self._with_unknown_headers(str(error)), "key")

    def _bind_values(self) -> tuple[dict[str, Value], tuple[tuple[Column, Value], ...]]:
        """Return the value of each column, in the table's order, and the values of the pruning scope."""
        definition, table, mistakes = self._definition, self._table, self._mistakes
        binder = ValueBinder(definition, table, self._layout, self._catalog, self._rules, self._key, mistakes)
        values, scope = {}, []
        for name in (column.name for column in table.columns if column.name in self._rules):
            with mistakes.at("columns", self._stated.get(name, name)):
                values[name] = binder.column_value(name)
        for name, text in definition.prune.scope.items() if definition.prune else ():
            with mistakes.at("prune", "scope", name):
                column = find_column(table, name)
                if column.name in values or column.name not in self._rules:
                    scope.append((column, binder.scope_value(column, text)))
        self._used |= binder.used_headers
        return values, tuple(scope)

    def _managed_column(self, name: str | None, role: str, kinds: Collection[Kind]) -> Column | None:
        """Return the version or touch column, which Inlade fills and the feed must not."""
        if name is None:
            return None
        column = find_column(self._table, name)
        if column.type.kind not in kinds or column.computed or column.name in self._table.primary_key:
            raise UsageError(advice("{} ({}) cannot serve as {}.", column.name, column.type.name, role))
        if column.name in self._stated:
            raise UsageError(advice("{} is the {}, so it cannot be mapped too.", column.name, role))
        if self._rules.pop(column.name, None):
            self._warnings.append(advice("The feed's {} is ignored, as it is the {}.", column.name, role))
        return column

    def _drop_computed(self) -> None:
        for name in [name for name in self._rules if self._table.column(name).computed]:
            del self._rules[name]
            if name in self._stated:
                message = f"The database computes {name}, so it cannot be mapped."
                self._mistakes.add(message, "columns", self._stated[name])
            else:
                self._warnings.append(f"The feed's {name} is ignored, as the database computes it.")

    def _drop_senders_id(self) -> None:
        """Ignore the feed's ids when the table generates its own and rows are matched by another key."""
        primary = self._table.primary_key
        if not self._key or not is_generated_key(self._table, primary):
            return
        for name in primary:
            generated = self._table.column(name).generated_id
            if generated and name in self._rules and name not in (*self._key, *self._stated):
                del self._rules[name]
                self._warnings.append(
                    f"The feed's {name} is ignored: rows are matched by {', '.join(self._key)}, and "
                    f"{self._table.name} generates its own. "
                    + advice("To match by it, {} {}.", PASS, key_option([name], self._prefix))
                )

    def _complete_composite_references(self) -> None:
        """Let the look-up of one column of a composite foreign key fill the others, if nothing else does."""
        for name, rule in list(self._rules.items()):
            key = foreign_key_of(self._table, name)
            if key and rule.lookup and not any(column in key.parent_columns for column, _ in rule.lookup.by):
                for sibling in key.columns:
                    if sibling not in self._rules:
                        returns = referenced_column(key, sibling)
                        lookup = replace(rule.lookup, table=key.parent, returns=returns)
                        self._rules[sibling] = replace(rule, lookup=lookup)

    def _fill_scope_columns(self) -> None:
        """Fill unmapped columns from the pruning scope, so that one supplier's feed need not name it."""
        for name, text in self._definition.prune.scope.items() if self._definition.prune else ():
            if text is not None:
                with self._mistakes.at("prune", "scope", name):
                    self._rules.setdefault(find_column(self._table, name).name, ColumnRule(constant=text))

    def _newer_column(self) -> Column | None:
        if self._definition.newer is None:
            return None
        column = find_column(self._table, self._definition.newer)
        is_filled = column.name in self._rules and column.type.kind in _NEWER_KINDS
        if not (self._definition.mode.keyed and is_filled):
            raise UsageError(
                f"`newer` needs a key, and a time or number that the feed fills, not {column.name}."
            )
        return column

    def _require_mandatory(self, managed: Collection[str]) -> None:
        """An export may have only some columns. Any row that someone adds to it is then a reject."""
        if not self._definition.mode.inserts or self._table.triggers_fill_rows or self._is_stamped:
            return
        missing = unfilled_mandatory(self._table, [*self._rules, *managed])
        if missing:
            first, prefix = missing[0], self._prefix
            ways = (
                map_option(first, prefix, self._code_header(first) or "HEADER"),
                on_insert_option(first, "SQL", prefix),
                mode_option("update", prefix),
            )
            message = (
                f"Nothing fills the mandatory column{'s' * (len(missing) > 1)} {listed(missing, 50)} of "
                f"{self._table.name}. " + advice("Use {} or {}, or {} if the feed has no new rows.", *ways)
            )
            for name in (name for name in missing if name in position_columns(self._table, self._link())):
                position = option("position", prefix + name, f"{name}: {{position: true}}")
                message += advice(" {} numbers each parent's children.", position)
            self._mistakes.add(self._with_unknown_headers(message), "columns")

    def _code_header(self, name: str) -> str | None:
        """Return an unused header that is named as the code of a foreign key's parent, such as `sku`."""
        if (key := foreign_key_of(self._table, name)) is None:
            return None
        codes = code_keys(self._catalog.table(key.parent), referenced_column(key, name))
        names = [columns[0] for columns in codes if len(columns) == 1]
        return next(
            (header for header in self._unused_headers() if header.isidentifier() and matches(header, names)),
            None,
        )

    def _key_is_unique(self) -> bool:
        unique = covering_key(self._table, self._key)
        nullable = any(self._table.column(name).nullable for name in self._key)
        if unique is None or (self._definition.key_nulls_match and nullable and not unique.nulls_equal):
            return False
        ignore_case = self._definition.key_ignores_case
        return all(
            self._table.column(name).type.kind is not Kind.TEXT
            or equality_of(self._table, self._key, name, ignore_case) == equality
            for name, equality in zip(unique.columns, unique.equalities, strict=True)
        )

    def _unused_headers(self) -> tuple[str, ...]:
        definition = self._definition
        used = {*self._used, *self._layout.used_elsewhere}
        conditions: dict[tuple[str, ...], str | None] = {("where",): definition.where}
        conditions |= {("checks", name): sql for name, sql in definition.checks.items()}
        for keys, sql in conditions.items():
            with self._mistakes.at(*keys):
                used.update(referenced_columns(sql, self._layout.columns).values() if sql else ())
        # A header that names a column is known, even if the column is filled in another way or not at all.
        columns = [column.name for column in self._table.columns]
        # So is an object of which a field is used, and a field of a document that is used whole.
        layout = self._layout
        documents = {name for name, held in layout.held if CellTypes.DOCUMENT in CellTypes(held)}
        above = {parent for name in used for parent in ancestors(name)}
        known = used | (above & documents if layout.textual else above)
        whole = used & documents
        return tuple(
            name
            for name in layout.columns
            if name not in known and whole.isdisjoint(ancestors(name)) and not matches(name, columns)
        )

    def _unknown_headers(self) -> list[str]:
        free = [column.name for column in self._table.stored_columns if column.name not in self._rules]
        suggestions = {name: nearest(name, free) for name in self._unused_headers()}
        unknown = [f"{name} (did you mean {near}?)" if near else name for name, near in suggestions.items()]
        return [f"No column of {self._table.name} is filled by {listed(unknown, 20)}."] if unknown else []

    def _with_unknown_headers(self, message: str) -> str:
        """Append the unknown headers as a likely cause, unless they are listed as a mistake of their own."""
        return message if self._mistakes.collecting else joined([message, *self._unknown_headers()], " ")

    def _report_unknown_headers(self) -> None:
        policy = self._definition.new_columns
        for message in self._unknown_headers():
            if policy is NewColumns.FAIL:
                allow = Message(
                    "load without --strict", "set `new_columns: warn`", options=[Option("strict")]
                )
                self._mistakes.add(advice("{} Map or remove them, or {}.", message, allow), "from")
            if policy is NewColumns.ADD and not self._table.created_by_inlade:
                self._mistakes.add(f"{message} Inlade adds columns only to a table that it created.", "from")
            if policy is NewColumns.WARN:
                self._warnings.append(f"{message} Ignored.")

    def _sources(self, rule: ColumnRule) -> set[str]:
        if rule.lookup:
            parts = [*(part for _, part in rule.lookup.by), *rule.lookup.on_create.values()]
            return {source for part in parts for source in self._sources(part)}
        # A missing header is reported once the rule is bound, or its SQL compiled.
        with suppress(UsageError) if self._mistakes.collecting else nullcontext():
            if rule.sql:
                return set(referenced_columns(rule.sql, self._layout.columns).values())
            if rule.source is not None:
                return {find_header(rule.source, self._layout)}
        return set()
