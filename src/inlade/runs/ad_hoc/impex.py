"""Runs ImpEx files without a project, in one transaction and with a result for each table."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from inlade.errors import FeedError, OptionError, TargetError
from inlade.impex.binding import Binding
from inlade.impex.interpreter.script import Script
from inlade.impex.parser.document import find_impex, read_files, read_for_check
from inlade.impex.parser.syntax import ImpexFile, ImpexReadOptions
from inlade.loading.context import Database
from inlade.loading.guards.baseline import GuardSettings
from inlade.loading.tally import Tally
from inlade.mapping.casts import Spelling, check_spelling
from inlade.mapping.names import listed
from inlade.model.definitions import ImportDefinition
from inlade.model.guards import parse_guards
from inlade.model.options import LoadOptions
from inlade.model.results import Progress, RunResult, Status
from inlade.model.tables import TableName
from inlade.model.urls import file_name
from inlade.runs.ad_hoc.jobs import run_without_project
from inlade.runs.ad_hoc.options import access_of, connection_of
from inlade.runs.home import find_home
from inlade.runs.impex_import import ImpexImport
from inlade.runs.recorder import RunSettings, recorded_run
from inlade.sources.remote import Remote


@dataclass(frozen=True)
class ImpexOptions:
    """The options of `inlade impex`, which win over those of the binding file."""

    binding: Path | None = None
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Path | None = None
    locale: str | None = None
    timezone: str | None = None
    encoding: str | None = None
    skip_scripts: bool = False
    rejects: Path | None = None
    accept: Sequence[str] = ()
    dry_run: bool = False
    connection: LoadOptions = field(default_factory=LoadOptions)


def inspect(sources: Sequence[str], options: ImpexOptions) -> list[ImpexFile]:
    """Parse, with no database. What is wrong with a file is in its `errors`."""
    reading = _reading(_binding(options), options)
    with closing(Remote(access_of(sources, options.connection))) as remote:
        return [read_for_check(path, reading, remote) for path in find_impex(sources, remote)]


def run(
    sources: Sequence[str],
    into: str | None,
    options: ImpexOptions,
    progress: Callable[[Progress], None] | None = None,
) -> RunResult:
    accepted = parse_guards(options.accept)
    binding, remote = _binding(options), Remote(access_of(sources, options.connection))
    with closing(Database(connection_of(into, options.connection))) as database, closing(remote):
        paths = find_impex(sources, remote)
        _refuse_overwriting(options.rejects, paths)
        name = listed(map(file_name, paths), most=3)
        settings = RunSettings(
            home=find_home(), name=name, kind="load", dry_run=options.dry_run, progress=progress
        )
        try:
            files = read_files(paths, _reading(binding, options), remote=remote)
            script = Script(files, binding, database, options.skip_scripts)
        except (FeedError, TargetError) as error:
            with recorded_run(settings) as recorded:
                recorded.record(0, Tally(name, "", datetime.now(UTC)).result(Status.FAILED, str(error)))
                return recorded.result
        tables = listed((table.name for table in script.tables), most=3)
        definition = ImportDefinition(tables or name, TableName(tables), rejects_file=options.rejects)
        entry = ImpexImport(
            definition=definition,
            database=database,
            read_script=lambda: script,
            guard_settings=GuardSettings(accepted=accepted),
            is_in_project=False,
        )
        return run_without_project([entry], settings)


def _reading(binding: Binding, options: ImpexOptions) -> ImpexReadOptions:
    return ImpexReadOptions(binding.properties, binding.locale or "en", options.encoding)


def _binding(options: ImpexOptions) -> Binding:
    binding = Binding()
    if options.binding:
        from inlade.project.impex_binding import read_binding

        binding = read_binding(options.binding)
    check_spelling(Spelling(timezone=options.timezone))
    return replace(
        binding,
        properties={**binding.properties, **options.properties},
        files=options.files or binding.files,
        locale=options.locale or binding.locale,
        timezone=options.timezone or binding.timezone,
    )


def _refuse_overwriting(rejects: Path | None, paths: Sequence[str]) -> None:
    written = {os.path.realpath(file) for file in (rejects, rejects.with_suffix(".impex"))} if rejects else ()
    for path in paths:
        if os.path.realpath(path) in written:
            raise OptionError("rejects", f"would overwrite {path}. Name another file.")
