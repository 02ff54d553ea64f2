"""Decides which column each header fills, where the import does not say."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from inlade.errors import UsageError
from inlade.mapping.binding import Mistakes
from inlade.mapping.names import Catalog, find, listed, loose, matches
from inlade.messages import advice, lookup_option, map_option
from inlade.model.definitions import ColumnRule, ImportDefinition, LookupRule
from inlade.model.feeds import SPLIT_MARK, Layout
from inlade.model.names import without_id_suffix
from inlade.model.tables import Column, ForeignKey, Kind, Table

_BRACKETED = re.compile(r"(.+?)\s*\((.+)\)")


def foreign_key_of(table: Table, column_name: str) -> ForeignKey | None:
    """Return the column's foreign key with the fewest columns, as a tenant's id may be in many."""
    keys = [key for key in table.foreign_keys if column_name in key.columns]
    return min(keys, key=lambda key: len(key.columns), default=None)


def referenced_column(key: ForeignKey, column_name: str) -> str:
    return key.parent_columns[key.columns.index(column_name)]


def business_keys(parent: Table, referenced: str) -> list[tuple[str, ...]]:
    """Return the parent's unique keys that contain neither `referenced` nor a generated id.

    Generated ids are left out so that the code 42 does not find the row with id 42.
    """
    unfit = {referenced, *(column.name for column in parent.columns if column.generated_id)}
    return list(dict.fromkeys(key.columns for key in parent.unique_keys if unfit.isdisjoint(key.columns)))


def code_keys(parent: Table, referenced: str) -> list[tuple[str, ...]]:
    """Return the keys that codes are looked up by: business keys, or else partial unique keys on text."""
    partial = [
        index.key.columns
        for index in parent.partial_keys
        if referenced not in index.key.columns
        and any(parent.column(name).type.kind is Kind.TEXT for name in index.key.columns)
    ]
    return business_keys(parent, referenced) or list(dict.fromkeys(partial))


def stem_of(column_name: str) -> str:
    """Return the loose name of what a foreign key's column refers to."""
    return loose(without_id_suffix(column_name))


def find_header(name: str, layout: Layout) -> str:
    return find(name, layout.columns, "header", "the feed")


def header_test(definition: ImportDefinition, table: Table | None) -> Callable[[str], bool]:
    """Return a test of whether a cell is a known header. Readers use it to find the header row."""
    columns = table.columns if table else ()
    names = {loose(column.name) for column in columns} | set(map(loose, named_sources(definition.columns)))
    stems = {stem_of(name) for key in (table.foreign_keys if table else ()) for name in key.columns}
    names |= stems | {stem + suffix for stem in stems for suffix in ("code", "name", "key", "number")}
    if definition.fill_down:
        names |= set(map(loose, [*definition.fill_down.columns, *definition.fill_down.within]))
    if definition.unpivot:
        names |= {loose(header) for header, _ in definition.unpivot.columns}
    if definition.split:
        names |= {loose(definition.split.column + mark) for mark in ("", SPLIT_MARK)}
    return lambda header: loose(header.partition("(")[0]) in names or loose(header) in names


def named_sources(rules: Mapping[str, ColumnRule]) -> Iterator[str]:
    for rule in rules.values():
        if rule.source:
            yield rule.source
        if rule.sql:
            yield from re.findall(r'(?<=")[^"]+(?=")|[^\W\d]\w*', re.sub("'[^']*'", "", rule.sql))
        if rule.lookup:
            yield from named_sources(rule.lookup.on_create)
            yield from named_sources({str(place): part for place, (_, part) in enumerate(rule.lookup.by)})


def needs_header(rule: ColumnRule) -> bool:
    if rule.lookup:
        return len(rule.lookup.by) == 1 and needs_header(rule.lookup.by[0][1])
    return not (rule.has_origin or rule.ignored)


def complete_rules(
    stated_rules: Mapping[str, ColumnRule],
    table: Table,
    layout: Layout,
    catalog: Catalog,
    mistakes: Mistakes,
    prefix: str = "",
    may_lack_headers: bool = False,
) -> dict[str, ColumnRule]:
    """Return a rule for each column that the import or a header fills, in the table's order.

    `prefix` is a child's, for the options that errors name.
    """
    explicit_sources = {loose(source) for rule in stated_rules.values() if (source := _plain_source(rule))}
    claims: dict[str, list[tuple[str, ColumnRule]]] = defaultdict(list)
    column_names = {column.name for column in table.columns}
    for name, sent in zip(layout.columns, layout.headers, strict=True):
        # The reader renames a repeated header, which must not hide it, unless the table has that name too.
        header, meaning = name if name in column_names else sent.strip() or name, None
        with mistakes.at("from"):
            meaning = _meaning(header, table, catalog)
        if meaning is None:
            continue
        column, parent_column = meaning
        is_column = loose(header) == loose(column.name)
        if is_column or loose(name) not in explicit_sources:
            rule = ColumnRule(source=name)
            if not is_column:
                rule = ColumnRule(lookup=LookupRule(((parent_column, rule),)))
            claims[column.name].append((header, rule))
    rules = {}
    for column in table.columns:
        stated = stated_rules.get(column.name)
        if stated is not None and not needs_header(stated):
            rules[column.name] = stated
        elif column.name in claims or (stated is not None and not may_lack_headers):
            # A placeholder, so that a column with no clear header is not also reported as unfilled.
            rules[column.name] = ColumnRule(constant="")
            with mistakes.at("columns", column.name):
                header, rule = _only_claim(column, claims[column.name], layout, prefix)
                rules[column.name] = _combined(column, header, rule, stated, table, catalog, prefix)
    return {name: rule for name, rule in rules.items() if not rule.ignored}


def _plain_source(rule: ColumnRule) -> str | None:
    return _plain_source(rule.lookup.by[0][1]) if rule.lookup else rule.source


def _meaning(header: str, table: Table, catalog: Catalog) -> tuple[Column, str | None] | None:
    """Return the column that a header fills and, for a look-up, the parent's column if it names one."""
    names = matches(header, [column.name for column in table.columns])
    if len(names) > 1:
        raise UsageError(
            f"The header {header!r} could be any of {listed(names)}. " + advice("Settle it with {map}.")
        )
    if names:
        return table.column(names[0]), None
    bracketed = _BRACKETED.fullmatch(header)
    for name in dict.fromkeys(name for key in table.foreign_keys for name in key.columns):
        stem = stem_of(name)
        if loose(header) == stem:
            return table.column(name), None
        if bracketed and loose(bracketed[1]) in (stem, loose(name)):
            return table.column(name), bracketed[2].strip()
        key = foreign_key_of(table, name)
        if key and loose(header).startswith(stem):
            # Only a unique column: `warehouse_city` beside `warehouse_code` is mere description.
            for columns in code_keys(catalog.table(key.parent), referenced_column(key, name)):
                code_columns = [column for column in columns if column not in key.parent_columns]
                if len(code_columns) == 1 and loose(header) in (
                    stem + loose(code_columns[0]),
                    loose(code_columns[0]),
                ):
                    return table.column(name), code_columns[0]
    return None


def _only_claim(
    column: Column, claims: list[tuple[str, ColumnRule]], layout: Layout, prefix: str
) -> tuple[str, ColumnRule]:
    if not claims:
        raise UsageError(
            f"No header fills {column.name}. The feed has {listed(layout.columns)}; "
            + advice("name one with {}.", map_option(column.name, prefix))
        )
    # Of the JSON object `warehouse` and its field `warehouse.code`, the field is meant.
    claims = [claim for claim in claims if not any(other.startswith(f"{claim[0]}.") for other, _ in claims)]
    exact = [claim for claim in claims if claim[0] == column.name]
    if len(claims) == 1 or len(exact) == 1:
        return (exact or claims)[0]
    raise UsageError(
        f"The headers {listed(repr(header) for header, _ in claims)} all fill {column.name}. "
        + advice("Rename one, or choose with {}.", map_option(column.name, prefix))
    )


def _combined(
    column: Column,
    header: str,
    inferred: ColumnRule,
    stated: ColumnRule | None,
    table: Table,
    catalog: Catalog,
    prefix: str,
) -> ColumnRule:
    """Return the stated rule, if any, completed with the source that the header implies."""
    rule = stated or ColumnRule()
    source = _plain_source(inferred)
    if rule.lookup:
        parent_column, part = rule.lookup.by[0]
        return replace(rule, lookup=replace(rule.lookup, by=((parent_column, replace(part, source=source)),)))
    if inferred.lookup:
        part = replace(rule, source=source, if_unknown=None)
        return replace(rule, lookup=LookupRule(((inferred.lookup.by[0][0], part),)))
    key = foreign_key_of(table, column.name)
    if key is None:
        return replace(rule, source=source)
    referenced = referenced_column(key, column.name)
    parent = catalog.table(key.parent)
    others = business_keys(parent, referenced)
    if header != column.name and others and is_surrogate(parent.column(referenced)):
        as_ids, as_codes = (
            lookup_option(column.name, by, [header], prefix) for by in ([referenced], others[0])
        )
        raise UsageError(
            f"The header {header!r} may hold the sender's own ids, or those of {key.parent}. Choose one:\n"
            + advice("  {}  takes them as {}.{}\n", as_ids, key.parent, referenced)
            + advice("  {}  looks them up", as_codes)
        )
    return replace(rule, lookup=LookupRule(((referenced, replace(rule, source=source, if_unknown=None)),)))


def is_surrogate(column: Column) -> bool:
    return column.generated_id or loose(column.name).endswith(("id", "pk"))
