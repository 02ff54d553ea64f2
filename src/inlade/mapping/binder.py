"""Binding an import to its table and to a feed's headers, before any row is read."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from inlade.errors import UsageError
from inlade.mapping.binding import Assignment, Binding, Criterion, Drawn, Input, KeyPart, Lookup, Value, walk
from inlade.mapping.casts import check_spelling
from inlade.mapping.expressions import referenced_columns
from inlade.mapping.headers import business_keys, complete_rules, foreign_key_of, referenced_column
from inlade.mapping.inputs import spelling_of
from inlade.mapping.keys import choose_key, covering_key, equality_of, is_generated_key
from inlade.mapping.names import Catalog, find, find_column, listed, matches, nearest
from inlade.model.definitions import (
    ColumnRule,
    Empty,
    IfUnknown,
    ImportDefinition,
    LookupRule,
    Mode,
    NewColumns,
)
from inlade.model.feeds import Layout
from inlade.model.tables import Column, ForeignKey, Kind, Table

_TOUCH_KINDS = (Kind.TIMESTAMPTZ, Kind.TIMESTAMP, Kind.DATE, Kind.TEXT, Kind.INTEGER)
_NEWER_KINDS = (
    Kind.TIMESTAMPTZ,
    Kind.TIMESTAMP,
    Kind.DATE,
    Kind.INTEGER,
    Kind.DECIMAL,
    Kind.FLOAT,
    Kind.TEXT,
)


def bind(definition: ImportDefinition, table: Table, layout: Layout, catalog: Catalog) -> Binding:
    return _Binder(definition, table, layout, catalog).binding()


class _Binder:
    def __init__(self, definition: ImportDefinition, table: Table, layout: Layout, catalog: Catalog) -> None:
        self._definition = definition
        self._table = table
        self._layout = layout
        self._catalog = catalog
        self._warnings: list[str] = []
        self._slots = 0
        self._stated = {find_column(table, name).name: rule for name, rule in definition.columns.items()}
        if len(self._stated) < len(definition.columns):
            raise UsageError(f"One column of {table.name} is mapped twice, under different spellings.")
        self._rules = complete_rules(self._stated, table, layout, catalog)
        self._used = {source for rule in self._rules.values() for source in self._sources(rule)}
        self._values: dict[str, Value] = {}
        self._key: tuple[str, ...] = ()

    def binding(self) -> Binding:
        definition, table = self._definition, self._table
        version = self._managed(definition.version_column, "--version-column", (Kind.INTEGER, Kind.DECIMAL))
        touch = self._managed(definition.touch_column, "--touch-column", _TOUCH_KINDS)
        self._drop_computed()
        self._complete_composite_references()
        self._fill_scope_columns()
        supplied = [name for name, rule in self._rules.items() if not rule.insert_only or self._sources(rule)]
        try:
            self._key = choose_key(definition, table, supplied)
        except UsageError as error:
            raise UsageError(" ".join([str(error), *self._unknown_headers()])) from None
        self._drop_senders_id()
        newer = self._newer()
        if definition.mode is Mode.DELETE:
            wanted = {*self._key, newer.name if newer else None}
            self._rules = {name: rule for name, rule in self._rules.items() if name in wanted}
        self._require_mandatory([column.name for column in (version, touch) if column])
        assignments = tuple(
            Assignment(column, self._column_value(column.name), self._rules[column.name].insert_only)
            for column in table.columns
            if column.name in self._rules
        )
        if not assignments:
            raise UsageError(
                " ".join([f"No header fills a column of {table.name}.", *self._unknown_headers()])
            )
        self._report_unknown_headers()
        key = tuple(
            KeyPart(
                table.column(name),
                self._values[name],
                equality_of(table, self._key, name, definition.key_ignores_case),
            )
            for name in self._key
        )
        return Binding(
            definition=definition,
            table=table,
            layout=self._layout,
            assignments=assignments,
            key=key,
            key_is_unique=self._key_is_unique(),
            scope=self._scope(),
            version=version,
            touch=touch,
            newer=newer,
            unknown_headers=self._unused_headers(),
            warnings=tuple(self._warnings),
        )

    def _managed(self, name: str | None, option: str, kinds: Collection[Kind]) -> Column | None:
        if name is None:
            return None
        column = find_column(self._table, name)
        if column.type.kind not in kinds or column.computed or column.name in self._table.primary_key:
            raise UsageError(f"{column.name} ({column.type.name}) cannot serve as {option}.")
        if column.name in self._stated:
            raise UsageError(f"{column.name} is the {option}, so it cannot be mapped too.")
        if self._rules.pop(column.name, None):
            self._warnings.append(f"The feed's {column.name} is ignored, as it is the {option}.")
        return column

    def _drop_computed(self) -> None:
        for name in [name for name in self._rules if self._table.column(name).computed]:
            if name in self._stated:
                raise UsageError(f"The database computes {name}, so it cannot be mapped.")
            del self._rules[name]
            self._warnings.append(f"The feed's {name} is ignored, as the database computes it.")

    def _drop_senders_id(self) -> None:
        primary = self._table.primary_key
        if not self._key or not is_generated_key(self._table, primary):
            return
        for name in primary:
            generated = self._table.column(name).generated_id
            if generated and name in self._rules and name not in (*self._key, *self._stated):
                del self._rules[name]
                self._warnings.append(
                    f"The feed's {name} is ignored: rows are matched by {', '.join(self._key)}, and "
                    f"{self._table.name} generates its own. To match by it, pass --key {name}."
                )

    def _complete_composite_references(self) -> None:
        """A look-up of one column of a composite foreign key fills the others, where nothing else does."""
        for name, rule in list(self._rules.items()):
            key = foreign_key_of(self._table, name)
            if key and rule.lookup and not any(column in key.parent_columns for column, _ in rule.lookup.by):
                for sibling in key.columns:
                    if sibling not in self._rules:
                        returns = referenced_column(key, sibling)
                        lookup = replace(rule.lookup, table=key.parent, returns=returns)
                        self._rules[sibling] = replace(rule, lookup=lookup)

    def _fill_scope_columns(self) -> None:
        """A feed of one supplier's rows need not name the supplier."""
        for name, text in self._definition.prune.scope.items() if self._definition.prune else ():
            if text is not None:
                self._rules.setdefault(find_column(self._table, name).name, ColumnRule(constant=text))

    def _newer(self) -> Column | None:
        if self._definition.newer is None:
            return None
        column = find_column(self._table, self._definition.newer)
        if not self._key or column.name not in self._rules or column.type.kind not in _NEWER_KINDS:
            raise UsageError(
                f"`newer` needs a key, and a time or number that the feed fills, not {column.name}."
            )
        return column

    def _require_mandatory(self, managed: Collection[str]) -> None:
        if not self._definition.mode.inserts or self._table.triggers_fill_rows:
            return
        missing = _mandatory(self._table, [*self._rules, *managed])
        if missing:
            advice = (
                f"Nothing fills the mandatory column{'s' * (len(missing) > 1)} {listed(missing, 50)} of "
                f"{self._table.name}. Use --map {missing[0]}=HEADER or --on-insert {missing[0]}=SQL, "
                "or --mode update if the feed has no new rows."
            )
            raise UsageError(" ".join([advice, *self._unknown_headers()]))

    def _key_is_unique(self) -> bool:
        unique = covering_key(self._table, self._key)
        nullable = any(self._table.column(name).nullable for name in self._key)
        if unique is None or (self._definition.key_nulls_match and nullable and not unique.nulls_equal):
            return False
        ignore_case = self._definition.key_ignores_case
        return all(
            self._table.column(name).type.kind is not Kind.TEXT
            or equality_of(self._table, self._key, name, ignore_case) is way
            for name, way in zip(unique.columns, unique.equalities, strict=True)
        )

    def _unused_headers(self) -> tuple[str, ...]:
        definition = self._definition
        used = set(self._used)
        for sql in (definition.where, *definition.checks.values()):
            used.update(referenced_columns(sql, self._layout.columns).values() if sql else ())
        # Such a header is known, though its column is filled in another way or not at all.
        columns = [column.name for column in self._table.columns]
        return tuple(name for name in self._layout.columns if name not in used and not matches(name, columns))

    def _unknown_headers(self) -> list[str]:
        free = [column.name for column in self._table.stored_columns if column.name not in self._rules]
        nears = {name: nearest(name, free) for name in self._unused_headers()}
        unknown = [f"{name} (did you mean {near}?)" if near else name for name, near in nears.items()]
        return [f"No column of {self._table.name} is filled by {listed(unknown, 20)}."] if unknown else []

    def _report_unknown_headers(self) -> None:
        policy = self._definition.new_columns
        for message in self._unknown_headers():
            if policy is NewColumns.FAIL:
                raise UsageError(f"{message} Map or remove them, or load without --strict.")
            if policy is NewColumns.ADD and not self._table.created_by_inlade:
                raise UsageError(f"{message} Inlade adds columns only to a table that it created.")
            if policy is NewColumns.WARN:
                self._warnings.append(f"{message} Ignored.")

    def _sources(self, rule: ColumnRule) -> set[str]:
        if rule.lookup:
            parts = [*(part for _, part in rule.lookup.by), *rule.lookup.on_create.values()]
            return {source for part in parts for source in self._sources(part)}
        if rule.sql:
            return set(referenced_columns(rule.sql, self._layout.columns).values())
        return {self._header(rule.source)} if rule.source is not None else set()

    def _header(self, name: str) -> str:
        return find(name, self._layout.columns, "header", "the feed")

    def _scope(self) -> tuple[tuple[Column, Value], ...]:
        """Each scope value is written as the feed would write it: by code, if the column is looked up."""
        scope = []
        for name, text in self._definition.prune.scope.items() if self._definition.prune else ():
            column = find_column(self._table, name)
            mapped = self._values.get(column.name)
            rule = ColumnRule(constant=text or "")
            if text is not None and isinstance(mapped, Lookup) and len(mapped.by) == 1:
                by = ((mapped.by[0].column.name, rule),)
                lookup = LookupRule(by, mapped.parent.name, mapped.returns.name)
                scope.append(
                    (column, self._lookup(self._table, column, lookup, IfUnknown.SKIP_VALUE, Empty.NULL))
                )
            else:
                scope.append((column, self._input(self._table, column, rule, Empty.NULL)))
        return tuple(scope)

    def _column_value(self, name: str) -> Value:
        if name not in self._values:
            rule = self._rules[name]
            empty = rule.empty or self._definition.empty
            if name in self._key and not (self._definition.key_nulls_match and empty is Empty.BLANK):
                empty = Empty.NULL
            self._values[name] = self._value(self._table, self._table.column(name), rule, empty, top=True)
        return self._values[name]

    def _value(
        self, table: Table, column: Column, rule: ColumnRule, empty: Empty, top: bool = False
    ) -> Value:
        if rule.sequence:
            return Drawn(self._slot(), column.name, rule.sequence)
        lookup = rule.lookup
        key = foreign_key_of(table, column.name)
        if lookup is None and key and top:
            referenced = referenced_column(key, column.name)
            # A header that was mapped by hand holds codes, where the parent has any. The rest are ids.
            has_codes = rule.source is not None and business_keys(self._catalog.table(key.parent), referenced)
            lookup = LookupRule(((None if has_codes else referenced, replace(rule, if_unknown=None)),))
        if lookup is None:
            if rule.if_unknown:
                raise UsageError(f"{column.name} is not looked up, so --if-unknown means nothing for it.")
            return self._input(table, column, rule, empty)
        return self._lookup(table, column, lookup, rule.if_unknown or IfUnknown.REJECT, empty, top)

    def _input(self, table: Table, column: Column, rule: ColumnRule, empty: Empty) -> Input:
        if not rule.has_origin:
            rule = replace(rule, source=column.name)
        if rule.source is not None:
            rule = replace(rule, source=self._header(rule.source))
            self._used.add(str(rule.source))
        check_spelling(spelling_of(rule, self._definition.read))
        return Input(self._slot(), rule.source or column.name, rule, table, column, empty)

    def _lookup(
        self,
        table: Table,
        column: Column,
        rule: LookupRule,
        if_unknown: IfUnknown,
        empty: Empty,
        top: bool = False,
    ) -> Value:
        key = foreign_key_of(table, column.name)
        if rule.table is not None:
            parent = self._catalog.table(rule.table)
            key = next(
                (k for k in table.foreign_keys if k.parent == parent.name and column.name in k.columns), None
            )
        elif key is not None:
            parent = self._catalog.table(key.parent)
        else:
            raise UsageError(
                f"{table.name}.{column.name} has no foreign key to look up by. "
                "In a project file, `lookup: {table: ...}` names the table."
            )
        returns = self._returned_column(column, rule, parent, key)
        parts = self._named_parts(column, rule, parent, returns, key)
        if top and key and returns.name in parts and not self._checks_whole_key(key, column):
            return self._input(table, column, parts[returns.name], empty)
        empty = Empty.KEEP if empty is Empty.KEEP else Empty.NULL
        values = {name: self._value(parent, parent.column(name), part, empty) for name, part in parts.items()}
        own = [name for name, part in parts.items() if part.constant is None and part.lookup is None]
        essential = own or [name for name, part in parts.items() if part.lookup] or list(parts)
        if top and key:
            values |= self._shared_parts(key, column, parts)
        by = tuple(
            Criterion(
                parent.column(name),
                value,
                equality_of(parent, values, name, rule.ignore_case),
                name in essential,
            )
            for name, value in values.items()
        )
        on_create = {}
        for name, part in rule.on_create.items():
            filled = find_column(parent, name)
            on_create[filled.name] = self._value(parent, filled, part, Empty.KEEP)
        if if_unknown is IfUnknown.SKIP_VALUE and top and column.name in self._key:
            raise UsageError(f"{column.name} is part of the key, so an unknown value cannot be skipped.")
        if if_unknown is IfUnknown.CREATE and not parent.triggers_fill_rows:
            missing = _mandatory(parent, [*values, *on_create])
            if missing:
                raise UsageError(
                    f"Rows of {parent.name} cannot be created for {column.name}: nothing fills {listed(missing)}. "
                    "In a project file, `lookup: {on_create: ...}` gives those values."
                )
        cells = [
            inner.label for name in essential for inner in walk(values[name]) if isinstance(inner, Input)
        ]
        return Lookup(
            self._slot(), ", ".join(dict.fromkeys(cells)), parent, returns, by, if_unknown, on_create
        )

    def _returned_column(
        self, column: Column, rule: LookupRule, parent: Table, key: ForeignKey | None
    ) -> Column:
        if rule.returns:
            return find_column(parent, rule.returns)
        if key:
            return parent.column(referenced_column(key, column.name))
        if len(parent.primary_key) != 1:
            raise UsageError(f"Say which column of {parent.name} fills {column.name}, with `returns`.")
        return parent.column(parent.primary_key[0])

    def _named_parts(
        self, column: Column, rule: LookupRule, parent: Table, returns: Column, key: ForeignKey | None
    ) -> dict[str, ColumnRule]:
        if rule.by[0][0] is not None:
            return {find_column(parent, str(name)).name: part for name, part in rule.by}
        shared = [referenced_column(key, name) for name in key.columns if name != column.name] if key else []
        keys = [
            [name for name in names if name not in shared] for names in business_keys(parent, returns.name)
        ]
        fitting = [names for names in keys if len(names) == len(rule.by)]
        if not keys and len(rule.by) == 1 and not returns.generated_id:
            fitting = [[returns.name]]
        if len(fitting) != 1:
            sources = ",".join(part.source or "HEADER" for _, part in rule.by)
            choices = "".join(
                f"\n  --map '{column.name}({','.join(names)})={sources if len(names) == len(rule.by) else ','.join(names).upper()}'"
                for names in [*keys, [returns.name]]
            )
            raise UsageError(f"Say which column of {parent.name} finds {column.name}, as in:{choices}")
        return {name: part for name, (_, part) in zip(fitting[0], rule.by, strict=True)}

    def _checks_whole_key(self, key: ForeignKey, column: Column) -> bool:
        """Of the columns of a foreign key given as ids, one checks them all; the database checks a partial one."""
        own = [name for name in key.columns if foreign_key_of(self._table, name) == key]
        by_code = [name for name in own if self._is_by_code(name, key)]
        return not by_code and column.name == own[-1] and all(name in self._rules for name in key.columns)

    def _is_by_code(self, name: str, key: ForeignKey) -> bool:
        rule = self._rules.get(name)
        return bool(rule and rule.lookup and rule.lookup.by[0][0] != referenced_column(key, name))

    def _shared_parts(
        self, key: ForeignKey, column: Column, parts: Mapping[str, ColumnRule]
    ) -> dict[str, Value]:
        """The other columns of a composite foreign key narrow the search, as a tenant's id does."""
        return {
            referenced_column(key, name): self._column_value(name)
            for name in key.columns
            if name != column.name
            and name in self._rules
            and referenced_column(key, name) not in parts
            and not self._looks_up_same_parent(name, key)
        }

    def _looks_up_same_parent(self, name: str, key: ForeignKey) -> bool:
        rule = self._rules[name]
        stated = rule.lookup is not None and rule.lookup.table == key.parent
        return stated or (foreign_key_of(self._table, name) == key and self._is_by_code(name, key))

    def _slot(self) -> str:
        self._slots += 1
        return f"v{self._slots}"


def _mandatory(table: Table, filled: Collection[str]) -> list[str]:
    return [
        column.name
        for column in table.stored_columns
        if not (column.nullable or column.has_default or column.name in filled)
    ]
