"""Binds each column's rule to the cells, constants and look-ups that give its value."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from inlade.errors import UsageError
from inlade.mapping.binding import Criterion, Input, Lookup, Mistakes, SequenceValue, Value, walk
from inlade.mapping.casts import check_spelling
from inlade.mapping.headers import business_keys, code_keys, find_header, foreign_key_of, referenced_column
from inlade.mapping.keys import equality_of
from inlade.mapping.mapper import spelling_of
from inlade.mapping.names import Catalog, find_column, listed
from inlade.mapping.parent_links import prefix_of
from inlade.mapping.path_binder import (
    bind_tree,
    check_columns,
    check_own_tree,
    check_shared_tree,
    whole_path_column,
)
from inlade.messages import advice, lookup_option
from inlade.model.definitions import ColumnRule, Empty, IfUnknown, ImportDefinition, LookupRule
from inlade.model.feeds import Layout
from inlade.model.tables import Column, ForeignKey, Table


@dataclass
class ValueBinder:
    definition: ImportDefinition
    table: Table
    layout: Layout
    catalog: Catalog
    rules: Mapping[str, ColumnRule]
    key: tuple[str, ...]
    mistakes: Mistakes
    used_headers: set[str] = field(default_factory=set, init=False)
    _slots: int = field(default=0, init=False)
    _values: dict[str, Value] = field(default_factory=dict, init=False)
    _paths: list[Lookup] = field(default_factory=list, init=False)

    def scope_value(self, column: Column, text: str | None) -> Value:
        """Bind a value of the pruning scope. It is a code, as in the feed, if the column is looked up."""
        mapped = self._values.get(column.name)
        rule = ColumnRule(constant=text or "")
        if text is not None and isinstance(mapped, Lookup) and len(mapped.by) == 1:
            by = ((mapped.by[0].column.name, rule),)
            lookup = LookupRule(by, mapped.parent.name, mapped.returns.name)
            if mapped.tree:
                ignore_case = bool((stated := self.rules[column.name].lookup) and stated.ignore_case)
                lookup = replace(lookup, ignore_case=ignore_case, path=mapped.tree.rule)
            return self._lookup(self.table, column, lookup, IfUnknown.SKIP_VALUE, Empty.NULL)
        return self._input(self.table, column, rule, Empty.NULL)

    def column_value(self, name: str) -> Value:
        if name not in self._values:
            rule = self.rules[name]
            empty = rule.empty or self.definition.empty
            if name in self.key and not (self.definition.key_nulls_match and empty is Empty.BLANK):
                empty = Empty.NULL
            self._values[name] = self._value(self.table, self.table.column(name), rule, empty, top=True)
        return self._values[name]

    def _value(
        self, table: Table, column: Column, rule: ColumnRule, empty: Empty, top: bool = False
    ) -> Value:
        if rule.sequence:
            return SequenceValue(self._slot(), column.name, rule.sequence)
        if rule.is_from_document:
            return self._input(table, column, rule, Empty.NULL)
        lookup = rule.lookup
        key = foreign_key_of(table, column.name)
        if lookup is None and key and top:
            referenced = referenced_column(key, column.name)
            # A header that was mapped by hand holds codes, where the parent has any. The rest are ids.
            has_codes = rule.source is not None and business_keys(self.catalog.table(key.parent), referenced)
            lookup = LookupRule(((None if has_codes else referenced, replace(rule, if_unknown=None)),))
        if lookup is None:
            if rule.if_unknown:
                raise UsageError(
                    advice("{} is not looked up, so {if_unknown} means nothing for it.", column.name)
                )
            return self._input(table, column, rule, empty)
        return self._lookup(table, column, lookup, rule.if_unknown or IfUnknown.REJECT, empty, top)

    def _input(self, table: Table, column: Column, rule: ColumnRule, empty: Empty) -> Input:
        if not rule.has_origin:
            rule = replace(rule, source=column.name)
        if rule.source is not None:
            with self.mistakes.at("from"):
                rule = replace(rule, source=find_header(rule.source, self.layout))
            self.used_headers.add(str(rule.source))
        with self.mistakes.at():
            check_spelling(spelling_of(rule, self.definition.read))
        return Input(
            slot=self._slot(),
            label=rule.source or column.name,
            rule=rule,
            table=table,
            column=column,
            empty=empty,
        )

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
            parent = self.catalog.table(rule.table)
            key = next(
                (k for k in table.foreign_keys if k.parent == parent.name and column.name in k.columns), None
            )
        elif key is not None:
            parent = self.catalog.table(key.parent)
        else:
            raise UsageError(
                f"{table.name}.{column.name} has no foreign key to look up by. "
                "In a project file, `lookup: {table: ...}` names the table."
            )
        returns = self._returned_column(column, rule, parent, key)
        parts = self._named_parts(column, rule, parent, returns, key)
        tree = bind_tree(rule.path, parent, parts) if rule.path else None
        if top and key and not tree and returns.name in parts and not self._checks_whole_key(key, column):
            return self._input(table, column, parts[returns.name], empty)
        empty = Empty.KEEP if empty is Empty.KEEP else Empty.NULL
        values: dict[str, Value] = {}
        for name, part in parts.items():
            with self.mistakes.at("lookup", "by", name):
                if tree and name == tree.name.name:
                    values[name] = self._input(parent, whole_path_column(tree), part, empty)
                else:
                    values[name] = self._value(parent, parent.column(name), part, empty)
        from_feed = [name for name, part in parts.items() if part.constant is None and part.lookup is None]
        essential = from_feed or [name for name, part in parts.items() if part.lookup] or list(parts)
        essential = [tree.name.name] if tree else essential
        if top and key:
            values |= self._shared_parts(key, column, parts)
        compared = [*values, tree.parent.name] if tree else list(values)
        by = tuple(
            Criterion(
                parent.column(name),
                value,
                equality_of(parent, compared, name, rule.ignore_case),
                name in essential,
            )
            for name, value in values.items()
        )
        on_create = {}
        for name, part in rule.on_create.items():
            with self.mistakes.at("lookup", "on_create", name):
                filled = find_column(parent, name)
                on_create[filled.name] = self._value(parent, filled, part, Empty.KEEP)
        if if_unknown is IfUnknown.SKIP_VALUE and top and column.name in self.key:
            message = f"{column.name} is part of the key, so an unknown value cannot be skipped."
            self.mistakes.add(message, "if_unknown")
        missing = unfilled_mandatory(parent, [*parts, *compared, *on_create, *(tree.fill if tree else ())])
        if if_unknown is IfUnknown.CREATE and missing and not parent.triggers_fill_rows:
            self.mistakes.add(
                f"Rows of {parent.name} cannot be created for {column.name}: nothing fills "
                f"{listed(missing)}. In a project file, `lookup: {{on_create: ...}}` gives those values."
                + (" `path: {separator: ..., fill: {slug: slug}}` takes them from the path." if tree else ""),
                "if_unknown",
            )
        inputs = [inner for name in essential if name in values for inner in walk(values[name])]
        label = ", ".join(dict.fromkeys(inner.label for inner in inputs if isinstance(inner, Input)))
        lookup = Lookup(
            slot=self._slot(),
            label=label,
            parent=parent,
            returns=returns,
            by=by,
            if_unknown=if_unknown,
            on_create=on_create,
            tree=tree,
        )
        if tree:
            check_columns(tree, parent, {*parts, *values}, on_create)
            check_shared_tree(lookup, self._paths)
            if parent.name == self.table.name and (top or table is not self.table):
                check_own_tree(lookup, tree, column, self.definition, self.key)
            self._paths.append(lookup)
        return lookup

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
            parts = {}
            for name, part in rule.by:
                with self.mistakes.at("lookup", "by", str(name)):
                    parts[find_column(parent, str(name)).name] = part
            return parts
        shared = [referenced_column(key, name) for name in key.columns if name != column.name] if key else []
        # A header that names no column may hold what the column refers to, unless that is a generated id.
        find_keys = code_keys if returns.generated_id else business_keys
        keys = [[name for name in names if name not in shared] for names in find_keys(parent, returns.name)]
        fitting = [names for names in keys if len(names) == len(rule.by)]
        if not keys and len(rule.by) == 1 and not returns.generated_id:
            fitting = [[returns.name]]
        if len(fitting) != 1:
            sources = [part.source or "HEADER" for _, part in rule.by]
            choices = ""
            for names in [*keys, [returns.name]]:
                headers = sources if len(names) == len(rule.by) else [name.upper() for name in names]
                choices += "\n  " + lookup_option(column.name, names, headers, prefix_of(self.definition))
            raise UsageError(f"Say which column of {parent.name} finds {column.name}, as in:" + choices)
        return {name: part for name, (_, part) in zip(fitting[0], rule.by, strict=True)}

    def _checks_whole_key(self, key: ForeignKey, column: Column) -> bool:
        """Whether this column's look-up checks the whole of a foreign key that the feed gives as ids.

        The key's last column does. A key that the feed fills only in part is left to the database.
        """
        if not key.exact:
            return False
        names = [name for name in key.columns if foreign_key_of(self.table, name) == key]
        by_code = [name for name in names if self._is_by_code(name, key)]
        return not by_code and column.name == names[-1] and all(name in self.rules for name in key.columns)

    def _is_by_code(self, name: str, key: ForeignKey) -> bool:
        rule = self.rules.get(name)
        return bool(rule and rule.lookup and rule.lookup.by[0][0] != referenced_column(key, name))

    def _shared_parts(
        self, key: ForeignKey, column: Column, parts: Mapping[str, ColumnRule]
    ) -> dict[str, Value]:
        """Return the other columns of a composite foreign key, like a tenant id, to narrow the search."""
        return {
            referenced_column(key, name): self.column_value(name)
            for name in key.columns
            if name != column.name
            and name in self.rules
            and referenced_column(key, name) not in parts
            and not self._looks_up_same_parent(name, key)
        }

    def _looks_up_same_parent(self, name: str, key: ForeignKey) -> bool:
        rule = self.rules[name]
        stated = rule.lookup is not None and rule.lookup.table == key.parent
        return stated or (foreign_key_of(self.table, name) == key and self._is_by_code(name, key))

    def _slot(self) -> str:
        self._slots += 1
        return f"v{self._slots}"


def unfilled_mandatory(table: Table, filled: Collection[str]) -> list[str]:
    return [
        column.name
        for column in table.stored_columns
        if not (column.nullable or column.has_default or column.name in filled)
    ]
