"""Reads a table's indexes as keys: their columns, how they compare texts, and their conditions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from inlade.model.tables import Check, Column, Equality, Folding, KeyEquality, PartialKey, UniqueKey
from inlade.targets.postgres.session import Session

_INDEXES = """
    select indisunique, indisprimary,
           coalesce((to_jsonb(pg_index) ->> 'indnullsnotdistinct')::boolean, false),
           pg_get_expr(indpred, indrelid, true),
           array(select indkey[n - 1] from generate_series(1, indnkeyatts) as n),
           array(select pg_get_indexdef(indexrelid, n, true) from generate_series(1, indnkeyatts) as n),
           array(select (select oid::regcollation::text from pg_collation
                         where oid = indcollation[n - 1] and not collisdeterministic)
                 from generate_series(1, indnkeyatts) as n)
    from pg_index where indrelid = $1 and indisvalid
    order by indisprimary desc, indexrelid
"""

_FOLDS_ONLY_ASCII = """
    select case collprovider
        when 'c' then collctype::text in ('C', 'POSIX')
        when 'd' then (select datctype::text in ('C', 'POSIX')
                              and coalesce(to_jsonb(pg_database) ->> 'datlocprovider', 'c') = 'c'
                       from pg_database where datname = current_database())
    end
    from pg_collation where oid = $1::text::regcollation
"""

_NAME = r'(?:"(?:[^"]|"")+"|[\w$]+)'
_FOLDED = re.compile(
    rf"(?P<function>lower|upper)\(+(?P<column>{_NAME})(?:::text)?"
    rf"(?: COLLATE (?P<collation>{_NAME}(?:\.{_NAME})?))?\)*(?:::text)?\)"
)
# Strings, types and functions are matched only to be passed over.
_MENTION = re.compile(rf"'(?:[^']|'')*'|::{_NAME}|{_NAME}\(|({_NAME})")


@dataclass
class Indexes:
    unique_keys: list[UniqueKey] = field(default_factory=list)
    partial_keys: list[PartialKey] = field(default_factory=list)
    columns: list[tuple[str, ...]] = field(default_factory=list)


def read_indexes(session: Session, oid: int, columns: Mapping[int, Column]) -> Indexes:
    indexes, by_name = Indexes(), {column.name: column for column in columns.values()}
    for unique, primary, nulls_equal, condition, *terms in session.run(_INDEXES, [oid]):
        parts = [
            _plain_term(columns[number], loose) if number else _folded_term(session, by_name, sql, loose)
            for number, sql, loose in zip(*terms, strict=True)
        ]
        if None in parts:
            continue
        names, equalities = zip(*filter(None, parts), strict=True)
        indexes.columns.append(names)
        key = UniqueKey(names, equalities, primary, nulls_equal)
        if unique and condition is None:
            indexes.unique_keys.append(key)
        elif unique:
            mentions = {_unquoted(name) for name in _MENTION.findall(condition) if name}
            mentioned = tuple(name for name in by_name if name in mentions)
            indexes.partial_keys.append(PartialKey(key, Check(condition, condition, mentioned)))
    return indexes


def case_folding(session: Session, folding: Folding) -> KeyEquality:
    """Return the folding as an equality, in a form that needs no server if there is one."""
    [(ascii_only,)] = session.run(_FOLDS_ONLY_ASCII, [folding.collation or 'pg_catalog."default"'])
    return Equality.ASCII_CASE if ascii_only and not folding.compared_by else folding


def _plain_term(column: Column, loose_collation: str | None) -> tuple[str, KeyEquality]:
    """An index may compare by another collation than its column's."""
    if loose_collation is None:
        return column.name, Equality.EXACT if column.equality is Equality.COLLATION else column.equality
    is_own = loose_collation == column.collation
    return column.name, column.equality if is_own else Folding(compared_by=loose_collation)


def _folded_term(
    session: Session, columns: Mapping[str, Column], sql: str, loose_collation: str | None
) -> tuple[str, KeyEquality] | None:
    """An index on lower(email) is a key on email that ignores case."""
    match = _FOLDED.fullmatch(sql)
    if match is None or (column := columns.get(_unquoted(match["column"]))) is None:
        return None
    folding = Folding(match["function"], match["collation"] or column.collation, loose_collation)
    return column.name, case_folding(session, folding)


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
