"""Filling the columns that an import takes from the name of its file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from inlade.errors import UsageError
from inlade.model.definitions import ColumnRule, ImportDefinition
from inlade.model.file_names import FileName, read_name, sent_name
from inlade.model.plans import Arrival
from inlade.model.schedules import Watch
from inlade.model.sources import FileFeed
from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.project.watching import name_patterns


def with_name_parts(
    project: ProjectFile, entry: ProjectImport, arrival: Arrival | None, files: Sequence[str]
) -> ImportDefinition:
    def filled(rule: ColumnRule) -> ColumnRule:
        if lookup := rule.lookup:
            by = tuple((name, filled(part)) for name, part in lookup.by)
            on_create = {name: filled(part) for name, part in lookup.on_create.items()}
            return replace(rule, lookup=replace(lookup, by=by, on_create=on_create))
        if not rule.name_part:
            return rule
        if len(files) != 1:
            raise UsageError(
                f"{entry.name} takes a value from its file's name, so it loads one file at a time: from a "
                "hot folder, with `pick: each`, or with --from."
            )
        return replace(rule, constant=name_part(project, entry, arrival, files[0], rule.name_part))

    return replace(
        entry.definition, columns={name: filled(each) for name, each in entry.definition.columns.items()}
    )


def name_part(
    project: ProjectFile, entry: ProjectImport, arrival: Arrival | None, file: str, part: str
) -> str:
    read = _read(project, entry, arrival, sent_name(Path(file).name, entry.name))
    value: str | None = getattr(read, part)
    if value is None:
        raise UsageError(
            f"{entry.name} needs the {part} in the name {read.name}. Say where it stands, with "
            f"{{{part}}} in the `files` of a route."
        )
    return value


def _read(project: ProjectFile, entry: ProjectImport, arrival: Arrival | None, name: str) -> FileName:
    watches = (each.rule for each in project.schedules if isinstance(each.rule, Watch))
    patterns = [arrival.pattern] if arrival else []
    patterns += [each.pattern for watch in watches for each in watch.routes if entry.name in each.imports]
    paths = entry.source.paths if isinstance(entry.source, FileFeed) else ()
    for pattern in (*patterns, *(each for path in paths for each in name_patterns(path))):
        with suppress(ValueError):  # a glob that is no such pattern
            if found := read_name(pattern, name):
                return found
    return read_name("*", name) or FileName(name, (), None, None)
