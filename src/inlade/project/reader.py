"""Reads a whole project, and collects every problem that it has."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from inlade.errors import OptionError
from inlade.model.child_imports import levels_of
from inlade.model.plans import SOURCE_PREFIX
from inlade.model.sources import Cursor, FeedDefinition, FileFeed, PythonFeed, SqlFeed, inputs_of
from inlade.project.definitions import (
    Place,
    Problem,
    ProjectExport,
    ProjectFile,
    ProjectImport,
    Runnable,
)
from inlade.project.fingerprint import digest_of_documents
from inlade.project.location import find_project
from inlade.project.sections.connections import read_connection
from inlade.project.sections.exports import read_export
from inlade.project.sections.identities import read_identity
from inlade.project.sections.impex import read_impex
from inlade.project.sections.imports import read_import
from inlade.project.sections.notices import read_channel
from inlade.project.sections.plans import read_plan, unknown_needs
from inlade.project.sections.root import read_files
from inlade.project.sections.schedules import circular_plans
from inlade.project.sections.sources import read_source
from inlade.project.storage import lake_address
from inlade.project.yaml.base_model import Entry, KeyConflictError, problem_at, problems_of
from inlade.project.yaml.document import Document, Scalar, Tree

_FALSE_OR_NAME = ("no", "off")

Definition = TypeVar("Definition")

# Each section, with the namespace of its entries. All that `inlade run` can name shares one.
_NAMESPACES = {
    "connections": "connections",
    "sources": "sources",
    "imports": "runnable",
    "plans": "runnable",
    "identities": "identities",
    "notices": "notices",
}
_NAME = re.compile(r"\w[\w.-]{0,99}")


def read_project(path: Path) -> ProjectFile:
    """`path` is the file or its folder. This runs none of the user's code, and opens no database or feed."""
    path = find_project(path)
    files = read_files(path)
    documents, settings, problems = files.documents, files.settings, files.problems
    both: dict[str, Runnable] = {}
    entries = _entries(documents, path.parent, both)
    misnamed = _check_names(entries, problems)

    def read_section(section: str, read: Callable[[Entry], Definition]) -> dict[str, Definition]:
        definitions = {}
        for entry in entries:
            if entry.keys[0] == section:
                try:
                    definitions[entry.keys[1]] = read(entry)
                except (ValidationError, KeyConflictError, OptionError) as error:
                    problems.extend(problems_of(error, entry.document, entry.keys))
        return {
            name: definition
            for name, definition in definitions.items()
            if (_NAMESPACES[section], name) not in misnamed
        }

    connections = read_section("connections", read_connection)
    sources = read_section("sources", read_source)
    both |= read_section("imports", _read_runnable)
    imports = {name: entry for name, entry in both.items() if isinstance(entry, ProjectImport)}
    exports = {name: entry for name, entry in both.items() if isinstance(entry, ProjectExport)}
    problems += _overwritten(exports.values())
    problems += _leaked_exclusions(both.values())
    problems += _named_as_children(imports.values(), entries)
    problems += unknown_needs(both, entries)
    plans = read_section("plans", read_plan)
    duties = {SOURCE_PREFIX + name: duty for name, (_, duty) in sources.items()}
    duties |= {name: duty for name, (_, duty) in plans.items()}
    problems += circular_plans(duties)
    identities, channels = read_section("identities", read_identity), read_section("notices", read_channel)
    cursors = _cursors(imports.values(), problems)
    faulty = {entry.keys[1] for entry in entries if entry.keys[0] == "connections"} - connections.keys()
    problems.sort(key=lambda problem: (problem.place.file != path.name, problem.place))
    return ProjectFile(
        folder=path.parent,
        connections=connections,
        imports=imports,
        problems=tuple(dict.fromkeys(problems)),
        faulty_connections=frozenset(faulty),
        sources={name: source for name, (source, _) in sources.items()},
        source_places={entry.keys[1]: entry.place for entry in entries if entry.keys[0] == "sources"},
        exports=exports,
        cursors=cursors,
        lake=lake_address(path.parent, settings.lake),
        retention=settings.retention,
        plans={name: plan for name, (plan, _) in plans.items()},
        state=settings.state,
        lease=settings.lease,
        digest=digest_of_documents(documents),
        hooks=frozenset(entries[0].hooks if entries else ()),
        duties=duties,
        identities=identities,
        channels=channels,
        warnings=tuple(problem for entry in entries for problem in _ambiguities(entry)),
        file_patterns=tuple(files.patterns),
        file=path,
    )


def read_valid_project(path: Path) -> ProjectFile:
    project = read_project(path)
    project.raise_for_problems()
    return project


def _read_runnable(entry: Entry) -> Runnable:
    stated = entry.tree if isinstance(entry.tree, dict) else {}
    if "impex" in stated:
        return read_impex(entry)
    return read_export(entry) if isinstance(stated.get("into"), dict) else read_import(entry)


def _named_as_children(imports: Iterable[ProjectImport], entries: list[Entry]) -> Iterator[Problem]:
    """Results, change sets and stored states are kept by name, so no two levels or imports may share one."""
    taken = {entry.keys[1]: entry.place for entry in entries if _NAMESPACES[entry.keys[0]] == "runnable"}
    for entry in imports:
        for child in (level for level in levels_of(entry.definition) if level.link):
            if child.name in taken:
                message = f"{child.name} is also the name of a child of {entry.name}. Rename one."
                yield Problem(taken[child.name], message)
            taken[child.name] = entry.place


def _overwritten(exports: Iterable[ProjectExport]) -> Iterator[Problem]:
    writers: dict[str, str] = {}
    for export in exports:
        feeds = (feed for feed, _ in inputs_of(export.source, export.read) if isinstance(feed, FileFeed))
        if (other := writers.setdefault(export.file, export.name)) != export.name:
            yield Problem(export.place, f"{export.name} writes the same file as {other}. Name another.")
        elif any(export.file in feed.paths for feed in feeds):
            yield Problem(export.place, f"{export.name} would overwrite its own feed. Name another file.")


def _leaked_exclusions(entries: Iterable[Runnable]) -> Iterator[Problem]:
    """Report imports that would extract a column which another excludes, without naming it in `select`."""
    readers: dict[tuple[str | None, str], list[tuple[Runnable, SqlFeed]]] = {}
    for entry in entries:
        for feed, _ in inputs_of(entry.source, entry.read):
            if isinstance(feed, SqlFeed) and feed.table and not feed.select:
                table = feed.source.connection, str(feed.table).casefold()
                readers.setdefault(table, []).append((entry, feed))
    for group in readers.values():
        excluders = {column.casefold(): entry for entry, feed in group for column in feed.exclude}
        for entry, feed in group:
            for column in sorted(excluders.keys() - set(map(str.casefold, feed.exclude))):
                yield Problem(
                    entry.place,
                    f"{entry.name} would extract {feed.table}.{column}, which {excluders[column].name} "
                    "excludes. Add it to `exclude` here too, or list the columns in `select`.",
                )


def _cursors(imports: Iterable[ProjectImport], problems: list[Problem]) -> dict[FeedDefinition, Cursor]:
    """A feed is extracted once for all its imports, so it has one cursor, with the keys that any lists."""
    cursors: dict[FeedDefinition, Cursor] = {}
    first: dict[FeedDefinition, ProjectImport] = {}
    for entry in imports:
        if isinstance(entry.source, SqlFeed | PythonFeed) and (cursor := entry.source.cursor):
            feed = replace(entry.source, cursor=None)
            known, other = cursors.get(feed, cursor), first.setdefault(feed, entry)
            if replace(cursor, keys=()) != replace(known, keys=()):
                message = (
                    f"{entry.name} shares its feed with {other.name}. Give both one `column` and `lookback`."
                )
                problems.append(Problem(entry.place_of("from", "incremental"), message))
            cursors[feed] = replace(known, keys=tuple(dict.fromkeys((*known.keys, *cursor.keys))))
    return cursors


def _entries(documents: list[Document], folder: Path, runnable: dict[str, Runnable]) -> list[Entry]:
    declared: dict[str, dict[str, Place]] = {section: {} for section in _NAMESPACES}
    reading = uuid.uuid4().hex
    # All entries share these values.
    new_entry = partial(Entry, reading=reading, declared=declared, sources={}, runnable=runnable, hooks=set())
    entries = []
    for document in documents:
        for section, name, tree in _named_trees(document):
            declared[section].setdefault(name, document.places[section, name])
            entry = new_entry(document=document, keys=(section, name), tree=tree, project_folder=folder)
            entries.append(entry)
    return entries


def _named_trees(document: Document) -> Iterator[tuple[str, str, Tree]]:
    for section in _NAMESPACES:
        trees = document.tree.get(section) if isinstance(document.tree, dict) else None
        if isinstance(trees, dict):
            yield from ((section, name, tree) for name, tree in trees.items())


def _check_names(entries: list[Entry], problems: list[Problem]) -> set[tuple[str, str]]:
    """Return the unusable names, each with its namespace. Both entries of a repeated name are unusable."""
    first: dict[tuple[str, str], Entry] = {}
    misnamed = set()
    for entry in entries:
        section, name = entry.keys
        earlier = first.setdefault((_NAMESPACES[section], name), entry)
        if earlier is not entry:
            reason = f"is given twice: here and at {earlier.place}. Rename one."
        elif not _NAME.fullmatch(name):
            reason = (
                "needs a name of up to 100 letters, digits and underscores, with any - or . after the first."
            )
        else:
            continue
        problems.append(problem_at(entry.document, entry.keys, reason))
        misnamed.add((_NAMESPACES[section], name))
    return misnamed


def _ambiguities(entry: Entry) -> Iterator[Problem]:
    """Warn of values that are read as false, but may have been meant as a column's name."""
    feed = entry.tree.get("from") if entry.keys[0] == "imports" and isinstance(entry.tree, dict) else None
    if not isinstance(feed, dict) or "path" in feed:  # files have no cursor column
        return
    if isinstance(value := feed.get("incremental"), Scalar) and value.text.lower() in _FALSE_OR_NAME:
        yield problem_at(
            entry.document,
            (*entry.keys, "from", "incremental"),
            f"is `{value.text}`, which is read as false, so each run reads all rows. For a cursor column of "
            f"that name, write `{{column: {value.text}}}`. Otherwise write `false`.",
        )
