"""Doing a project's job of any kind. Those that call hooks have a module of their own."""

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
from inlade.project.requests import written_urls
from inlade.runs.assembler import Assembler, under_alias
from inlade.runs.feeds import Supplier
from inlade.runs.ingest import extract_all, extracts_of
from inlade.runs.jobs.assignments import Assignment, Ending, Extracted, Imports, Output
from inlade.runs.jobs.hooks import call_hook
from inlade.runs.jobs.loader import LastAttempt, Loader
from inlade.runs.jobs.takeover import checkpoint_has_committed, committed_in_part


def perform(given: Assignment) -> Ending:
    if given.job.kind is Kind.GATE:
        return Ending(Status.SUCCEEDED)
    try:
        if given.job.writes_rows:
            return load(given)
        if given.job.kind is Kind.EXTRACT and given.plan.source:
            return _ingest(given)
        return _extract(given) if given.job.kind is Kind.EXTRACT else call_hook(given)
    except InladeError as error:
        return Ending(Status.FAILED, error)


class _ProjectImports(Imports):
    """Those that were not made before the run are made as the job asks for them."""

    def __init__(self, given: Assignment, supplier: Supplier) -> None:
        ahead = given.made_ahead or Imports()
        super().__init__(ahead.files, ahead.made, ahead.deferred)
        self._given = given
        self._supplier = supplier
        self._assembler = Assembler(
            given.project, given.run.run_files, given.request, supplier, given.databases
        )
        self._assembler.picked.update(ahead.files)
        self._extracted = {
            name: feed for _, _, output in given.earlier.values() for name, feed in output.feeds.items()
        }

    def files_of(self, name: str) -> list[str | None]:
        return self.files.get(name) or self._assembler.files_of(self._given.project.runnable[name])

    def get(self, part: Part, file: str | None) -> Loadable | Export:
        if made := self.made.get(self.key_of(part, file)):
            return made
        job, entry = self._given.job, self._given.project.runnable[part.name]
        built = self._assembler.assemble(entry, part.load, file, part.without)
        for name, extract in self._supplier.extracts.items() if job.kind is Kind.LOAD else ():
            if name in job.feeds or job.parts[0].is_second_pass:  # an earlier job has extracted it
                found = self._extracted.get(name, Extracted(0))
                extract.has_ended, extract.seconds = True, found.seconds
                extract.error = FeedError(found.error) if found.error else None
        return built


@contextmanager
def _supplied(given: Assignment) -> Iterator[tuple[Supplier, Imports]]:
    project, run, job = given.project, given.run, given.job
    supplier = Supplier(
        project, run.home, given.lake, run.alias, run.progress, written_urls(project, given.plan, run.alias)
    )
    supplier.through_lake.update(job.feeds)
    for part in (each for each in job.parts if each.without or each.is_second_pass):
        entry = project.runnable[part.name]
        feeds = inputs_of(under_alias(entry.source, project, run.alias), entry.read)
        supplier.through_lake.update(supplier.name_of(*each) for each in feeds)
    with closing(supplier):
        yield supplier, _ProjectImports(given, supplier)


def _extract(given: Assignment) -> Ending:
    """A feed that fails costs only its own imports, which report it."""
    done = (
        {} if given.job.is_of_files else {n: each for n, each in given.output.feeds.items() if not each.error}
    )
    with _supplied(given) as (supplier, imports):
        for part in given.job.parts:
            reader = imports.get(part, None)
            with suppress(InladeError):
                if isinstance(reader, Import):
                    reader.find_table()
        # A file that an inline run has open is staged by the first import that reads it.
        extracts = [
            supplier.extracts[name]
            for name in given.job.feeds
            if name in supplier.extracts and name not in done
        ]
        _keep_to_max_jobs(given, extracts)
        supplier.extractor.run(extracts)
    for extract in extracts:
        error = for_project(str(extract.error)) if extract.error else None
        done[extract.name] = Extracted(extract.seconds, error)
    has_failed = any(each.error for each in done.values())
    return Ending(Status.PARTIAL if has_failed else Status.SUCCEEDED, output=Output(feeds=done))


def _ingest(given: Assignment) -> Ending:
    """The whole of a source, as `inlade ingest` extracts it."""
    project, load = given.project, Load(given.request.load or Load.INCREMENTAL)
    with _supplied(given) as (supplier, _):
        extracts = extracts_of(
            project, project.sources[str(given.plan.source)], supplier, load, given.run.alias
        )
        _keep_to_max_jobs(given, extracts)
        extract_all(supplier, extracts, lambda _, result: given.reporter.record(result, 0))
    if failed := [extract.name for extract in extracts if extract.error]:
        return Ending(Status.FAILED, FeedError(f"Not extracted: {listed(failed)}."))
    return Ending(Status.SUCCEEDED)


def _keep_to_max_jobs(given: Assignment, extracts: Sequence[Extract]) -> None:
    for each in extracts:
        source = each.feed.source
        if limit := source.connection and given.project.connections[source.connection].max_jobs:
            each.feed = replace(each.feed, source=replace(source, threads=min(source.threads, limit)))


def load(given: Assignment, only_settle: bool = False) -> Ending:
    """Serves for pruning too. With `only_settle`, it records a COMMIT of the last attempt, and no more."""
    job, entries = given.job, given.project.imports
    modes = {entries[part.name].definition.mode for part in job.parts if part.name in entries}
    has_committed = checkpoint_has_committed(
        given, may_repeat=job.kind is Kind.PRUNE or Mode.APPEND not in modes
    )
    last = LastAttempt(given.checkpoint, has_committed, partial(committed_in_part, given))
    is_atomic = any(group.is_atomic for group in given.plan.groups if group.name == job.group)
    with _supplied(given) as (_, imports):
        loader = Loader(
            job=job,
            imports=imports,
            run=given.run,
            reporter=given.reporter,
            earlier=given.earlier,
            is_atomic=is_atomic,
            expect=given.expect,
            last=last,
            set_pools=given.set_pools,
        )
        return loader.run(only_settle)
