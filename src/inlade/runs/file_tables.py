"""For a load without a project: which files, and which sheets, go into which tables."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from inlade.errors import FeedError, OptionError, UsageError
from inlade.mapping.names import Catalog, listed, loose
from inlade.messages import advice
from inlade.model.feeds import ALL_SHEETS
from inlade.model.tables import TableName, parse_table_name
from inlade.model.urls import file_name
from inlade.sources.finding import table_name_of
from inlade.sources.streams import STANDARD_INPUT

logger = logging.getLogger("inlade")

Share = tuple[TableName, str | None]  # a table, and the sheet that fills it if that is chosen here


@dataclass(frozen=True)
class Sorting:
    tables: Mapping[str, str]  # by file or sheet, as --table gives them
    sheet: str | None
    creates: bool
    catalog: Catalog
    sheets_of: Callable[[str], list[str] | None]

    def files_by_table(self, files: Sequence[str]) -> dict[Share, list[str]]:
        unused = dict(self.tables)
        spellings: dict[tuple[str | None, str], TableName] = {}
        groups: dict[Share, list[str]] = {}
        for file in files:
            for name, sheet in self._shares(file, unused):
                spelt = spellings.setdefault((name.schema, loose(name.name)), name)
                groups.setdefault((spelt, sheet), []).append(file)
        if unused:
            raise OptionError("table", f"names {listed(unused)}, but the files are {listed(files)}.")
        tables = [table for table, _ in groups]
        if twice := next((each for each in tables if tables.count(each) > 1), None):
            raise UsageError(f"Files and sheets of different names would go into {twice}. Load them in turn.")
        return groups

    def _shares(self, file: str, unused: dict[str, str]) -> Iterator[Share]:
        if (given := next((name for name in self.tables if _means(name, file)), None)) is not None:
            unused.pop(given, None)
            yield parse_table_name(self.tables[given]), None
            return
        if file == STANDARD_INPUT:
            raise UsageError(advice("Name the table for standard input, with {table}."))
        own = TableName(table_name_of(file))
        try:
            sheets = self.sheets_of(file) or []
        except FeedError:  # its import will meet that too, and report it
            sheets = []
        stated = {sheet: name for name in self.tables for sheet in sheets if loose(sheet) == loose(str(name))}
        found = [sheet for sheet in sheets if sheet in stated or self.catalog.get(TableName(sheet))]
        is_by_sheet = self.sheet == ALL_SHEETS or stated or len(found) > 1
        if sheets and not is_by_sheet and not self.catalog.get(own):
            is_by_sheet = bool(found) or (self.creates and len(sheets) > 1)
        if not sheets or not is_by_sheet:
            yield own, None
            return
        taken = sheets if self.creates or self.sheet == ALL_SHEETS else found
        if others := [sheet for sheet in sheets if sheet not in taken]:
            logger.warning(
                "Not loaded, as no table has their name: the sheets %s of %s.", listed(others), file
            )
        for sheet in taken:
            unused.pop(stated.get(sheet, ""), None)
            yield parse_table_name(self.tables[stated[sheet]]) if sheet in stated else TableName(sheet), sheet


def _means(given: str | os.PathLike[str], file: str) -> bool:
    """Whether the FILE of `--table FILE=NAME` is this one: its path, its name, or its stem."""
    names = (file, file_name(file), table_name_of(file))
    return os.fspath(given) in names or os.path.realpath(given) == os.path.realpath(file)
