"""ImpEx files run without a project: in one transaction, with a result for each table."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from inlade.errors import FeedError, GuardError, InladeError, TargetError, UsageError
from inlade.impex.binding import Binding
from inlade.impex.language.syntax import ImpexFile, Reading
from inlade.impex.reading import find_impex, read_files, read_or_explain
from inlade.impex.running.script import Script
from inlade.loading.database import Database
from inlade.loading.guards.acceptance import enforce, judge
from inlade.loading.guards.baseline import NewLoad
from inlade.loading.guards.rules import tripped
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.casts import Spelling, check_spelling
from inlade.mapping.names import listed
from inlade.model.definitions import Mode
from inlade.model.file_names import holds_rejected_lines
from inlade.model.guards import Guard, guards_named
from inlade.model.options import LoadOptions
from inlade.model.results import Interrupted, Progress, RunResult, Status
from inlade.model.urls import file_name
from inlade.runs.attempts import in_transaction
from inlade.runs.home import find_home
from inlade.runs.options import access_of, connection_of
from inlade.runs.recording import RecordedRun, RunSettings, recorded_run, uninterrupted
from inlade.sources.remote import Remote


@dataclass(frozen=True)
class ImpexOptions:
    """Where the binding says the same, these win."""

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
        return [read_or_explain(path, reading, remote) for path in find_impex(sources, remote)]


def run(
    sources: Sequence[str],
    into: str | None,
    options: ImpexOptions,
    progress: Callable[[Progress], None] | None = None,
) -> RunResult:
    accepted = guards_named(options.accept)
    binding, remote = _binding(options), Remote(access_of(sources, options.connection))
    with closing(Database(connection_of(into, options.connection))) as database, closing(remote):
        paths = find_impex(sources, remote)
        _refuse_overwriting(options.rejects, paths)
        name = listed(map(file_name, paths), most=3)
        settings = RunSettings(find_home(), name, "load", options.dry_run, progress=progress)
        try:
            files = read_files(paths, _reading(binding, options), remote=remote)
            script = Script(files, binding, database, options.skip_scripts)
        except (FeedError, TargetError) as error:
            with recorded_run(settings) as recorded:
                recorded.record(0, Tally(name, "", datetime.now(UTC)).result(Status.FAILED, str(error)))
                return recorded.result
        with recorded_run(settings) as recorded:
            return _Run(recorded, script, options.rejects, accepted).execute(database, name)


def _reading(binding: Binding, options: ImpexOptions) -> Reading:
    return Reading(binding.properties, binding.locale or "en", options.encoding)


def _binding(options: ImpexOptions) -> Binding:
    binding = Binding()
    if options.binding:
        from inlade.impex.binding_file import read_binding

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
    written = {os.path.realpath(each) for each in (rejects, rejects.with_suffix(".impex"))} if rejects else ()
    for path in paths:
        if os.path.realpath(path) in written:
            raise UsageError(f"--rejects would overwrite {path}. Name another file.")


class _Run:
    def __init__(
        self, run: RecordedRun, script: Script, rejects: Path | None, accepted: Sequence[Guard]
    ) -> None:
        self._run = run
        self._script = script
        self._rejects = rejects
        self._accepted = accepted
        self._tallies: dict[str, Tally] = {}
        self._has_committed = False

    def execute(self, database: Database, name: str) -> RunResult:
        try:
            self._start()
            in_transaction(self._run.context, database, name, self._write, self._note_commit)
        except InladeError as error:
            self._abandon(Status.FAILED, str(error), error.guard if isinstance(error, GuardError) else None)
        except KeyboardInterrupt:
            with uninterrupted():
                self._abandon(Status.CANCELLED, "Cancelled. Nothing was written.")
            raise Interrupted(self._run.result) from None
        except Exception as error:
            self._abandon(Status.FAILED, f"Unexpected {type(error).__name__}; nothing was written.")
            raise
        return self._run.result

    def _start(self) -> None:
        names = (str(table.name) for table in self._script.tables)
        self._tallies = {name: Tally(name, name, datetime.now(UTC)) for name in names}
        self._record(Status.RUNNING)

    def _write(self, transaction: Transaction) -> None:
        self._tallies = {name: Tally(name, name, old.started_at) for name, old in self._tallies.items()}
        self._script.write(transaction, lambda table: self._tallies[str(table.name)], self._rejects)
        if tallies := list(self._tallies.values()):
            self._check_rejects(tallies)
        for position, tally in enumerate(tallies):
            self._run.expect(transaction.origins, position, tally.result())

    def _check_rejects(self, tallies: Sequence[Tally]) -> None:
        """Of all tables together. The first one's result tells of it."""
        load = NewLoad(
            tallies[0].table,
            Mode.UPSERT,
            is_rejects_file=all(map(holds_rejected_lines, self._script.paths)),
            read=sum(tally.counts["read"] for tally in tallies),
            rejected=sum(tally.counts["rejected"] for tally in tallies),
        )
        judge(tallies[0], tripped(None, load), (), self._accepted)
        enforce(tallies[0])

    def _note_commit(self) -> None:
        self._has_committed = True
        self._record(None)

    def _abandon(self, status: Status, message: str, guard: str | None = None) -> None:
        if not self._has_committed:
            for tally in self._tallies.values():
                tally.forget_writes()
                tally.guard = guard
            self._record(status, message)

    def _record(self, status: Status | None, error: str | None = None) -> None:
        """The error is the whole run's, and is told once."""
        for position, tally in enumerate(self._tallies.values()):
            self._run.record(position, tally.result(status, None if position else error))
