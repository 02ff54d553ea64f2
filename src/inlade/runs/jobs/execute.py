"""Does a project's job of any kind. The jobs that call hooks are in `hooks`."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from inlade.errors import FeedError, InladeError
from inlade.ingest.extracts import Extract
from inlade.loading.export import Export
from inlade.loading.pipeline import Import, Loadable
from inlade.mapping.names import listed
from inlade.messages import for_project
from inlade.model.definitions import Mode
from inlade.model.results import Status
from inlade.model.sources import Load, inputs_of
from inlade.plans.jobs import Kind, Part
from inlade.project.run_requests import written_urls
from inlade.runs.assembler import Assembler, under_alias
from inlade.runs.feeds import FeedSupplier
from inlade.runs.ingest import extract_all, extracts_of
from inlade.runs.jobs.assignments import Assignment, Extracted, Imports, JobOutput, JobResult
from inlade.runs.jobs.hooks import call_hook
from inlade.runs.jobs.loader import Loader
from inlade.runs.jobs.takeover import checkpoint_has_committed, committed_in_part, committed_parts


def perform(assignment: Assignment) -> JobResult:
    if assignment.job.kind is Kind.GATE:
        return JobResult(Status.SUCCEEDED)
    try:
        if assignment.job.writes_rows:
            return load(assignment)
        if assignment.job.kind is Kind.EXTRACT and assignment.plan.source:
            return _ingest(assignment)
        return _extract(assignment) if assignment.job.kind is Kind.EXTRACT else call_hook(assignment)
    except InladeError as error:
        return JobResult(Status.FAILED, error)


class _ProjectImports(Imports):
    """Builds the imports that were not built before the run, as the job asks for them."""

    def __init__(self, assignment: Assignment, supplier: FeedSupplier) -> None:
        ahead = assignment.made_ahead or Imports()
        super().__init__(ahead.files, ahead.made, ahead.deferred)
        self._assignment = assignment
        self._assembler = Assembler(
            project=assignment.project,
            run_files=assignment.run.run_files,
            request=assignment.request,
            supplier=supplier,
            databases=assignment.databases,
            picked=dict(ahead.files),
        )
        self._extracted = {
            name: feed for _, _, output in assignment.earlier.values() for name, feed in output.feeds.items()
        }

    def files_of(self, name: str) -> list[str | None]:
        return self.files.get(name) or self._assembler.files_of(self._assignment.project.runnable[name])

    def get(self, part: Part, file: str | None) -> Loadable | Export:
        if made := self.made.get(self.key_of(part, file)):
            return made
        job, entry = self._assignment.job, self._assignment.project.runnable[part.name]
        built = self._assembler.assemble(entry, part.load, file, part.without)
        for name, extract in self._assembler.supplier.extracts.items() if job.kind is Kind.LOAD else ():
            if name in job.feeds or job.parts[0].is_second_pass:  # an earlier job has extracted it
                extracted = self._extracted.get(name, Extracted(0))
                extract.has_ended, extract.seconds = True, extracted.seconds
                extract.error = FeedError(extracted.error) if extracted.error else None
        return built


@contextmanager
def _supplied(assignment: Assignment) -> Iterator[tuple[FeedSupplier, Imports]]:
    project, run, job = assignment.project, assignment.run, assignment.job
    written = written_urls(project, assignment.plan, run.alias)
    supplier = FeedSupplier(project, run.home, assignment.lake, run.alias, run.progress, written)
    supplier.through_lake.update(job.feeds)
    for part in (part for part in job.parts if part.without or part.is_second_pass):
        entry = project.runnable[part.name]
        feeds = inputs_of(under_alias(entry.source, project, run.alias), entry.read)
        supplier.through_lake.update(supplier.name_of(feed, read) for feed, read in feeds)
    with closing(supplier):
        yield supplier, _ProjectImports(assignment, supplier)


def _extract(assignment: Assignment) -> JobResult:
    """A feed that fails costs only its own imports, which report it."""
    earlier = {} if assignment.job.is_of_files else assignment.output.feeds
    done = {name: feed for name, feed in earlier.items() if not feed.error}
    with _supplied(assignment) as (supplier, imports):
        for part in assignment.job.parts:
            reader = imports.get(part, None)
            with suppress(InladeError):
                if isinstance(reader, Import):
                    reader.find_table()
        # A file that an inline run has open is staged by the first import that reads it.
        extracts = [
            supplier.extracts[name]
            for name in assignment.job.feeds
            if name in supplier.extracts and name not in done
        ]
        _keep_to_max_jobs(assignment, extracts)
        supplier.extractor.run(extracts)
    for extract in extracts:
        error = for_project(str(extract.error)) if extract.error else None
        done[extract.name] = Extracted(extract.seconds, error)
    has_failed = any(feed.error for feed in done.values())
    return JobResult(Status.PARTIAL if has_failed else Status.SUCCEEDED, output=JobOutput(feeds=done))


def _ingest(assignment: Assignment) -> JobResult:
    """Extract the whole of a source, as `inlade ingest` does."""
    project, load = assignment.project, Load(assignment.request.load or Load.INCREMENTAL)
    with _supplied(assignment) as (supplier, _):
        extracts = extracts_of(
            project, project.sources[str(assignment.plan.source)], supplier, load, assignment.run.alias
        )
        _keep_to_max_jobs(assignment, extracts)
        extract_all(supplier, extracts, lambda _, result: assignment.reporter.record(result, 0))
    if failed := [extract.name for extract in extracts if extract.error]:
        return JobResult(Status.FAILED, FeedError(f"Not extracted: {listed(failed)}."))
    return JobResult(Status.SUCCEEDED)


def _keep_to_max_jobs(assignment: Assignment, extracts: Sequence[Extract]) -> None:
    for extract in extracts:
        source = extract.feed.source
        if limit := source.connection and assignment.project.connections[source.connection].max_jobs:
            extract.feed = replace(extract.feed, source=replace(source, threads=min(source.threads, limit)))


def load(assignment: Assignment, only_settle: bool = False) -> JobResult:
    """Load or prune. With `only_settle`, record a COMMIT of the last attempt, and do no more."""
    job, entries = assignment.job, assignment.project.imports
    modes = {entries[part.name].definition.mode for part in job.parts if part.name in entries}
    has_committed = checkpoint_has_committed(
        assignment, may_repeat=job.kind is Kind.PRUNE or Mode.APPEND not in modes
    )
    is_atomic = any(group.is_atomic for group in assignment.plan.groups if group.name == job.group)
    with _supplied(assignment) as (_, imports):
        return Loader(
            job=job,
            imports=imports,
            run=assignment.run,
            reporter=assignment.reporter,
            earlier=assignment.earlier,
            is_atomic=is_atomic,
            expect=assignment.expect,
            set_pools=assignment.set_pools,
            checkpoint=assignment.checkpoint,
            has_committed=has_committed,
            committed_in_part=partial(committed_in_part, assignment),
            committed_parts=partial(committed_parts, assignment),
        ).perform(only_settle)
