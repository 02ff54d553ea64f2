"""Finds the business codes behind the ids in a change, and the ids behind a code, by asking the database."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from inlade.errors import TargetError, TransientError
from inlade.mapping.casts import Spelling, cast
from inlade.mapping.headers import code_keys, foreign_key_of, is_surrogate, referenced_column
from inlade.mapping.names import Catalog, matches
from inlade.model.arrays import strings
from inlade.model.definitions import ColumnRule
from inlade.model.frozen import frozen
from inlade.model.results import Change
from inlade.model.tables import Table, TableName
from inlade.model.values import display_value

_Change = TypeVar("_Change", bound=Change)
_MOST_IDS = 1000  # that one code may stand for


@frozen
class _Reference:
    parent: Table
    id: str
    code: tuple[str, ...]


class Codes:
    """The codes of one table's foreign keys, as they are now. Use it within a transaction."""

    def __init__(
        self, catalog: Catalog, name: TableName, rules: Mapping[str, ColumnRule] | None = None
    ) -> None:
        """`rules` are those of an import of the table, which may look up where no foreign key says so."""
        self._catalog, self._table = catalog, catalog.get(name)
        self._references: dict[str, _Reference] = {}
        for column in self._table.columns if self._table and (rules or self._table.foreign_keys) else ():
            stated = matches(column.name, list(rules or ()))
            rule = rules[stated[0]] if rules and stated else ColumnRule()
            if reference := self._reference(column.name, rule):
                self._references[column.name] = reference

    def _reference(self, name: str, rule: ColumnRule) -> _Reference | None:
        assert self._table is not None
        key, lookup = foreign_key_of(self._table, name), rule.lookup
        parent_name = (lookup and lookup.table) or (key and key.parent)
        parent = None
        if parent_name:
            with self._if_allowed():
                parent = self._catalog.get(parent_name)
        if parent is None:
            return None
        columns = [column.name for column in parent.columns]
        ids = (
            [referenced_column(key, name)] if key and key.parent == parent.name else list(parent.primary_key)
        )
        ids = matches(lookup.returns, columns) if lookup and lookup.returns else ids
        if len(ids) != 1 or ids[0] not in columns:
            return None
        by = [found for by, _ in (lookup.by if lookup else ()) if by for found in matches(by, columns)]
        keys: Sequence[Sequence[str]] = []
        if by and by != ids:
            keys = [by]
        elif is_surrogate(parent.column(ids[0])):
            keys = code_keys(parent, ids[0])
        shared = key.parent_columns if key else ()
        codes = [code for names in keys if (code := tuple(name for name in names if name not in shared))]
        return _Reference(parent, ids[0], codes[0]) if codes else None

    @contextmanager
    def _if_allowed(self) -> Iterator[None]:
        """A role may write a table without the right to read its parents."""
        try:
            with self._catalog.target.savepoint():
                yield
        except TransientError:
            raise
        except TargetError:
            pass

    def named(self, changes: Sequence[_Change]) -> list[_Change]:
        """Return the changes with the codes of their ids."""
        sides = [(change.key, change.before, change.after) for change in changes]
        known = {
            name: self.of(name, {value for values in sides for side in values if (value := side.get(name))})
            for name in self._references
        }
        named = []
        for change, values in zip(changes, sides, strict=True):
            codes = {
                name: {value: by_id[value] for side in values if (value := side.get(name)) and value in by_id}
                for name, by_id in known.items()
                if any(name in side for side in values)
            }
            named.append(replace(change, codes=codes))
        return named

    def of(self, name: str, ids: Collection[str], is_nested: bool = False) -> dict[str, str]:
        """Return the code of each id that has one. The parts of a code are joined by commas."""
        if not ids or (reference := self._references.get(name)) is None:
            return {}
        rows = self._rows(reference, reference.id, ids)
        parts = {name: [row[name] for row in rows] for name in reference.code}
        if not is_nested and any(foreign_key_of(reference.parent, name) for name in parts):
            above = Codes(self._catalog, reference.parent.name)
            for part, values in parts.items():
                codes = above.of(part, set(filter(None, values)), is_nested=True)
                parts[part] = [codes.get(value or "", value) for value in values]
        return {
            str(row[reference.id]): ", ".join(filter(None, code))
            for row, code in zip(rows, zip(*parts.values(), strict=True), strict=True)
            if any(code)
        }

    def ids(self, name: str, code: str) -> list[str]:
        """Return the ids of the parents that have this code, or have it as a part of theirs."""
        if (reference := self._references.get(name)) is None:
            return []
        parts = [part for part in reference.code if not foreign_key_of(reference.parent, part)]
        rows = (row for part in parts for row in self._rows(reference, part, [code]))
        return [found for row in rows if (found := row[reference.id])][:_MOST_IDS]

    def _rows(self, reference: _Reference, name: str, values: Iterable[str]) -> list[dict[str, str | None]]:
        parent, column = reference.parent, reference.parent.column(name)
        fitting = cast(strings(values), column.type, Spelling(".", ""))[0].drop_null().unique()
        if not len(fitting):
            return []
        names = list(dict.fromkeys([reference.id, *reference.code]))
        wanted = set(map(display_value, fitting.to_pylist()))
        stored: list[dict[str, str | None]] = []
        with self._if_allowed():
            batches = self._catalog.target.fetch(parent, names, pa.table({name: fitting}))
            stored = [row for batch in batches for row in batch.to_pylist()]
        rows = ({name: display_value(row[name]) for name in names} for row in stored)
        return [row for row in rows if row[name] in wanted]
