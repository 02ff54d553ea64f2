"""Checks an ImpEx import's binding, stored header and files against the tables."""

from collections.abc import Iterator
from contextlib import closing

from inlade.errors import InladeError, UsageError
from inlade.impex.binding import Binding
from inlade.impex.interpreter.script import Script
from inlade.impex.parser.syntax import ImpexFile
from inlade.loading.context import Database
from inlade.mapping.binding import Mistakes
from inlade.messages import for_project
from inlade.model.definitions import ImpexDefinition
from inlade.model.sources import FileFeed
from inlade.project.definitions import ProjectImport
from inlade.runs.impex_scripts import binding_of, parse_files, stored_header
from inlade.sources.remote import Remote
from inlade.tools.check.feeds import NoFeedError, file_groups
from inlade.tools.check.findings import Finding
from inlade.tools.check.imports import check_hooks


def check_impex(
    entry: ProjectImport, options: ImpexDefinition, database: Database | None
) -> Iterator[Finding]:
    """Without a database, only the checks that need none are made."""
    errors = Mistakes(collecting=True)
    check_hooks(entry.definition.hooks, errors)
    keys: tuple[str, ...] = ("impex", "binding")
    try:
        binding = binding_of(options)
        if options.header:
            keys = ("impex", "header")
            _compile([stored_header(options, entry.read, binding)], options, binding, database)
        keys = ("from",)
        assert isinstance(entry.source, FileFeed)
        with closing(Remote(entry.source.source.access)) as remote:
            for paths in file_groups(entry.source, remote):
                _compile(parse_files(paths, options, entry.read, binding, remote), options, binding, database)
    except NoFeedError as absence:
        yield Finding("warning", entry.place_of("from"), f"The files are not checked. {absence}", entry.name)
    except InladeError as error:
        errors.add(for_project(str(error)).removesuffix("\nNothing was written."), *keys)
    for mistake in errors.found:
        yield Finding("error", entry.place_of(*mistake.keys), mistake.message, entry.name)


def _compile(
    files: list[ImpexFile], options: ImpexDefinition, binding: Binding, database: Database | None
) -> None:
    if database:
        Script(files, binding, database, options.skip_scripts)
    elif faulty := next((file for file in files if file.errors), None):
        first = faulty.errors[0]
        place = f"{faulty.path}, line {first.line}: " if first.line else ""
        raise UsageError(place + first.message)
