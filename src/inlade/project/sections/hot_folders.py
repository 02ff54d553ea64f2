"""Reads the keys of a hot folder, and fills the columns that an import takes from a file's name."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from inlade.errors import UsageError
from inlade.formats.registry import FORMATS, PACKED_EXTENSIONS
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ColumnRule, ImportDefinition, Mode
from inlade.model.file_names import FileName, compile_pattern, match_name, sent_name
from inlade.model.plans import Arrival, Completion, Route, Watch
from inlade.model.sources import FileFeed
from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.project.wording import did_you_mean, quoted_name
from inlade.project.yaml import values
from inlade.project.yaml.base_model import KeyConflictError, Shape, about
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import STRING, Names, ReadBy, at_least, one_or_list


def _patterns(value: Tree) -> tuple[str, ...]:
    for pattern in (patterns := values.texts(value)):
        if "/" in pattern:
            raise ValueError("takes a pattern for names in the folder itself, without a slash.")
        compile_pattern(pattern)
    return patterns


class RouteShape(Shape):
    """Which files go to which imports."""

    files: Annotated[tuple[str, ...], ReadBy(_patterns, one_or_list(STRING))] = about(
        "A pattern such as 'stock-{sequence}.csv', or a list of them.", ...
    )
    import_: Names = about("The imports of the plan that load such a file.", (), alias="import")
    priority: Annotated[int, at_least(None)] = about("Files of a higher one go first.", 0)


def routes_of(
    shapes: list[RouteShape] | None, folder: str, imports: Mapping[str, ProjectImport]
) -> tuple[Route, ...]:
    """Return the stated routes, or else those that the `from` of the plan's imports implies."""
    paths = {
        name: entry.source.paths for name, entry in imports.items() if isinstance(entry.source, FileFeed)
    }
    if not paths:
        raise KeyConflictError("watch", "needs an import in the plan whose `from` is a file.")
    inside = {
        name: watched for name in paths if (watched := [path for path in paths[name] if _is_in(folder, path)])
    }
    imports_by_pattern: dict[str, list[str]] = defaultdict(list)
    for name in inside or paths:
        for pattern in dict.fromkeys(
            pattern for path in inside.get(name, paths[name]) for pattern in _name_patterns(path, folder)
        ):
            imports_by_pattern[pattern].append(name)
    if shapes is None:
        try:
            return tuple(
                Route(pattern, tuple(imports_by_pattern[pattern]), is_implied=True)
                for pattern in imports_by_pattern
                if compile_pattern(pattern)
            )
        except ValueError as error:
            raise KeyConflictError("watch", f"takes its patterns from each `from`, and one {error}") from None
    choices = {tuple(names) for names in imports_by_pattern.values()}
    routes = []
    for shape in shapes:
        for name in (name for name in shape.import_ if name not in paths):
            message = f"names {quoted_name(name)}, which is no import of files in this plan. "
            message += did_you_mean(name, paths)
            raise KeyConflictError("routes", message)
        if not shape.import_ and len(choices) > 1:
            raise KeyConflictError(
                "routes", f"needs `import` for {shape.files[0]}, as the plan has several feeds."
            )
        routes += [Route(pattern, shape.import_ or min(choices), shape.priority) for pattern in shape.files]
    return tuple(routes)


def check_completion(watch: Watch, imports: Mapping[str, ProjectImport]) -> None:
    for name in sorted(watch.imports) if watch.completion is Completion.SETTLED else ():
        top = imports[name].definition
        # A flat file may stall between two children of a parent, while half a nested record cannot be read.
        is_flat = top.group_by or top.read.record_types
        if any(level.prune or level.mode is Mode.REPLACE for level in (levels_of(top) if is_flat else [top])):
            raise KeyConflictError(
                "watch",
                f"needs `complete: marker` or `complete: renamed`, as {name} removes the rows that a file "
                "lacks, and one whose sender has only stalled would look whole.",
            )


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
                "hot folder, with `pick: each` or `newest`, or with --from."
            )
        return replace(rule, constant=name_part(project, entry, arrival, files[0], rule.name_part))

    def filled_level(level: ImportDefinition) -> ImportDefinition:
        columns = {name: filled(rule) for name, rule in level.columns.items()}
        return replace(level, columns=columns, children=tuple(map(filled_level, level.children)))

    return filled_level(entry.definition)


def name_part(
    project: ProjectFile, entry: ProjectImport, arrival: Arrival | None, file: str, part: str
) -> str:
    read = _read(project, entry, arrival, sent_name(Path(file).name, entry.name))
    value: str | None = getattr(read, part)
    if value is None and part == "date":
        raise UsageError(
            f"{entry.name} needs one date in the name {read.name}, such as 2027-01-31 or 20270131."
        )
    if value is None:
        raise UsageError(
            f"{entry.name} needs the {part} in the name {read.name}. Say where it stands, with "
            f"{{{part}}} in the `files` of a route."
        )
    return value


def _read(project: ProjectFile, entry: ProjectImport, arrival: Arrival | None, name: str) -> FileName:
    watches = (schedule.rule for schedule in project.schedules if isinstance(schedule.rule, Watch))
    patterns = [arrival.pattern] if arrival else []
    patterns += [route.pattern for watch in watches for route in watch.routes if entry.name in route.imports]
    paths = entry.source.paths if isinstance(entry.source, FileFeed) else ()
    for pattern in (*patterns, *(pattern for path in paths for pattern in _name_patterns(path))):
        with suppress(ValueError):  # a glob that is no such pattern
            if parts := match_name(pattern, name):
                return parts
    return match_name("*", name) or FileName(name, (), None, None)


def _name_patterns(path: str, folder: str | None = None) -> Iterator[str]:
    """Yield patterns for the names of the files that a path in `from` means."""
    if path.rstrip("/") == folder or os.path.isdir(path):  # noqa: PTH112
        ends = ("", *PACKED_EXTENSIONS)
        yield from (
            f"*{extension}{end}" for format in FORMATS for extension in format.extensions for end in ends
        )
        yield "*.zip"
    else:
        yield Path(path).name


def _is_in(folder: str, path: str) -> bool:
    return bool({folder, glob.escape(folder)} & {path.rstrip("/"), path.rpartition("/")[0]})
