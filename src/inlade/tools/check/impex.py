"""Checks an ImpEx import's binding, stored header and files against the tables."""

from collections.abc import Iterator
from contextlib import closing

from inlade.errors import InladeError, UsageError
from inlade.impex.binding import Binding
from inlade.impex.interpreter.script import Script
from inlade.impex.parser.syntax import ImpexFile
from inlade.loading import hooks
from inlade.loading.context import Database
from inlade.mapping.binding import Mistakes
from inlade.messages import for_project
from inlade.model.definitions import ImpexDefinition
from inlade.model.sources import FileFeed
from inlade.project.definitions import ProjectImport
from inlade.runs.impex_scripts import binding_of, parse_files, stored_header
from inlade.sources.remote import Remote
from inlade.tools.check.feeds import NoFeedError, readable_files
from inlade.tools.check.findings import Finding


def check_impex(
    entry: ProjectImport, options: ImpexDefinition, database: Database | None
) -> Iterator[Finding]:
    """Without a database, only the checks that need none are made."""
    errors = Mistakes(collecting=True)
    for key, hook in vars(entry.definition.hooks).items():
        if hook:
            with errors.at(key):
                hooks.resolved(hook)
    keys: tuple[str, ...] = ("impex", "binding")
    try:
        binding = binding_of(options)
        if options.header:
            keys = ("impex", "header")
            _compile([stored_header(options, entry.read, binding)], options, binding, database)
        keys = ("from",)
        for files in _scripts(entry, options, binding):
            _compile(files, options, binding, database)
    except NoFeedError as absence:
        yield Finding("warning", entry.place_of("from"), f"The files are not checked. {absence}", entry.name)
    except InladeError as error:
        errors.add(for_project(str(error)).removesuffix("\nNothing was written."), *keys)
    for mistake in errors.found:
        yield Finding("error", entry.place_of(*mistake.keys), mistake.message, entry.name)


def _scripts(entry: ProjectImport, options: ImpexDefinition, binding: Binding) -> Iterator[list[ImpexFile]]:
    assert isinstance(entry.source, FileFeed)
    with closing(Remote(entry.source.source.access)) as remote:
        files = readable_files(entry.source, remote)
        for paths in [[file] for file in files] if entry.source.pick == "each" else [files]:
            yield parse_files(paths, options, entry.read, binding, remote)


def _compile(
    files: list[ImpexFile], options: ImpexDefinition, binding: Binding, database: Database | None
) -> None:
    if database:
        Script(files, binding, database, options.skip_scripts)
    elif faulty := next((file for file in files if file.errors), None):
        first = faulty.errors[0]
        raise UsageError(
            f"{faulty.path}, line {first.line}: {first.message}" if first.line else first.message
        )
