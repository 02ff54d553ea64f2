"""The lines of one import, with what the binder found spelt out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from inlade.errors import FeedError, UsageError
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Input, Lookup
from inlade.mapping.headers import (
    business_keys,
    complete_rules,
    foreign_key_of,
    header_test,
    referenced_column,
    stem_of,
)
from inlade.mapping.mistakes import Mistakes
from inlade.mapping.names import Catalog, listed, loose
from inlade.mapping.value_binder import unfilled_mandatory
from inlade.messages import for_project
from inlade.model.definitions import ColumnRule, ImportDefinition, LookupRule
from inlade.model.tables import Table
from inlade.runs.starting import spelling
from inlade.sources.files import open_files

_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ID_WORDS = {"id", "pk", "fk", "ref"}


@dataclass(frozen=True)
class Draft:
    lines: list[str] = field(default_factory=list)  # those that follow `from` and `into`
    open_questions: list[str] = field(default_factory=list)  # with any, the import cannot run
    has_guess: bool = False


def draft_import(files: Sequence[str], table: Table, catalog: Catalog) -> Draft:
    definition = ImportDefinition(table.name.name, table.name)
    try:
        with open_files(files, definition.read, header_test(definition, table)) as feed:
            layout = feed.layout
    except (FeedError, UsageError) as error:
        return Draft(open_questions=[for_project(str(error))])
    guesses = dict(_guesses(bind(definition, table, layout, catalog, Mistakes(collecting=True)), catalog))
    mistakes = Mistakes(collecting=True)
    binding = bind(replace(definition, columns=guesses), table, layout, catalog, mistakes)
    # The binder fills the rest of a composite foreign key itself, and must go on doing so.
    from_headers = complete_rules(guesses, table, layout, catalog, Mistakes(collecting=True))
    lookups = [
        line + ("  # a guess from the header's name" if name in guesses else "")
        for name, line in _lookups(binding)
        if name in from_headers
    ]
    lines = [f"key: {spelling.values(binding.key_columns)}"] if binding.key else []
    lines += ["columns:", *(f"  {line}" for line in lookups)] if lookups else []
    for warning in binding.warnings:
        lines += spelling.comment(for_project(warning))
    filled = {*from_headers, *(each.column.name for each in binding.assignments)}
    free = [each.name for each in table.stored_columns if each.name not in filled and not each.generated_id]
    lines += spelling.comment(f"Columns that nothing fills: {listed(free, 50)}.") if free else []
    questions = [for_project(each.message) for each in dict.fromkeys(mistakes.found)]
    return Draft(lines, questions, bool(guesses))


def _lookups(binding: Binding) -> Iterator[tuple[str, str]]:
    for each in binding.assignments:
        if isinstance(each.value, Lookup) and each.value.by:
            name, part = each.column.name, each.value.by[0]
            if isinstance(part.value, Input) and part.value.rule.source is not None:
                header, by = spelling.value(part.value.rule.source), spelling.value(part.column.name)
                yield name, f"{spelling.key(name)}: {{from: {header}, lookup: {by}}}"


def _guesses(binding: Binding, catalog: Catalog) -> Iterator[tuple[str, ColumnRule]]:
    """A mandatory reference takes the one spare header that names its parent, as `iso_country` does."""
    table = binding.table
    words = {header: set(map(loose, _WORDS.split(header))) for header in binding.unknown_headers}
    for name in unfilled_mandatory(table, [each.column.name for each in binding.assignments]):
        key = foreign_key_of(table, name)
        parent = catalog.get(key.parent) if key else None
        if key and parent and len(key.columns) == 1:
            codes = business_keys(parent, referenced_column(key, name))
            headers = [header for header, own in words.items() if stem_of(name) in own]
            is_clear = len(headers) == 1 and [len(code) for code in codes] == [1]
            # A sender's ids could match codes by chance, and nothing would show it.
            if is_clear and not words[headers[0]] & _ID_WORDS:
                yield name, ColumnRule(lookup=LookupRule(((codes[0][0], ColumnRule(source=headers[0])),)))
