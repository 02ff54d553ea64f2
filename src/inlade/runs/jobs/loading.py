"""The jobs that extract, load and prune."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from inlade.changes.store import ChangeSet
from inlade.errors import FeedError, InladeError, TargetError, UsageError
from inlade.ingest.extracts import Extract
from inlade.loading.exporting import Export
from inlade.loading.importing import Import
from inlade.loading.transaction import Transaction
from inlade.mapping.names import listed
from inlade.model.definitions import Mode
from inlade.model.results import ImportResult, Status
from inlade.model.sources import Load, inputs_of
from inlade.plans.jobs import Kind, Part
from inlade.project.requests import written_urls
from inlade.runs.assembling import Assembler, under_alias
from inlade.runs.impex_entries import AnyImport
from inlade.runs.ingesting import extract_all, extracts_of
from inlade.runs.jobs.assignments import Assignment, Checkpoint, Ending, Extracted, Output
from inlade.runs.jobs.recovering import checkpoint_has_committed, committed_in_part
from inlade.runs.steps import Steps
from inlade.runs.supplying import Supplier

Files = tuple[tuple[str | None, ...], ...]  # for each part of a job


@contextmanager
def _supplied(given: Assignment) -> Iterator[tuple[Supplier, Assembler]]:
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
        yield supplier, Assembler(project, run.shelf, given.request, supplier, given.databases)


def extract(given: Assignment) -> Ending:
    """A feed that fails costs only its own imports, which report it."""
    done = (
        {} if given.job.is_of_files else {n: each for n, each in given.output.feeds.items() if not each.error}
    )
    with _supplied(given) as (supplier, assembler):
        for part in given.job.parts:
            reader, _ = assembler.assemble(given.project.runnable[part.name], part.load)
            with suppress(InladeError):
                if isinstance(reader, Import):
                    reader.find_table()
        extracts = [supplier.extracts[name] for name in given.job.feeds if name not in done]
        _keep_to_max_jobs(given, extracts)
        supplier.extractor.run(extracts)
    done |= {each.name: Extracted(each.seconds, str(each.error) if each.error else None) for each in extracts}
    has_failed = any(each.error for each in done.values())
    return Ending(Status.PARTIAL if has_failed else Status.SUCCEEDED, output=Output(feeds=done))


def ingest(given: Assignment) -> Ending:
    """The whole of a source, as `inlade ingest` extracts it."""
    project, load = given.project, Load(given.request.load or Load.INCREMENTAL)
    with _supplied(given) as (supplier, _):
        extracts = extracts_of(
            project, project.sources[str(given.plan.source)], supplier, load, given.run.alias
        )
        _keep_to_max_jobs(given, extracts)
        extract_all(supplier, extracts, lambda _, result: given.desk.record(result, 0))
    failed = [each.name for each in extracts if each.error]
    return (
        Ending(Status.FAILED, FeedError(f"Not extracted: {listed(failed)}."))
        if failed
        else Ending(Status.SUCCEEDED)
    )


def _keep_to_max_jobs(given: Assignment, extracts: Sequence[Extract]) -> None:
    for each in extracts:
        source = each.feed.source
        limit = source.connection and given.project.connections[source.connection].max_jobs
        each.feed = replace(
            each.feed, source=replace(source, threads=min(source.threads, limit or source.threads))
        )


def load(given: Assignment, only_settle: bool = False) -> Ending:
    """Serves for pruning too. With `only_settle`, it records a COMMIT of the last attempt, and no more."""
    with _supplied(given) as (supplier, assembler):
        return _Loader(given, supplier, assembler).run(only_settle)


class _Loader:
    def __init__(self, given: Assignment, supplier: Supplier, assembler: Assembler) -> None:
        self._given = given
        self._supplier = supplier
        self._assembler = assembler
        self._parts = given.job.parts
        self._is_atomic = any(each.is_atomic for each in given.plan.groups if each.name == given.job.group)
        self._steps = Steps(given.run, self._record, self._save)
        self._done = list(given.checkpoint.done)
        self._files: Files = ()
        self._adopted: list[ChangeSet] = []
        self._is_wrong_usage = False
        self._built: dict[AnyImport | Export, tuple[Part, int]] = {}

    def run(self, only_settle: bool) -> Ending:
        given, steps = self._given, self._steps
        is_pruning, status = given.job.kind is Kind.PRUNE, Status.SUCCEEDED
        imports = given.project.imports
        modes = {imports[part.name].definition.mode for part in self._parts if part.name in imports}
        if checkpoint_has_committed(given, may_repeat=is_pruning or Mode.APPEND not in modes):
            group = self._imports(given.checkpoint.files)
            for each, state in zip(group, given.checkpoint.states, strict=True):
                each.take_up(given.run, replace(state, pruning=None) if is_pruning else state)
                steps.record(each)
            if not only_settle:
                steps.call_after(group)
            if len(self._files[0]) == 1 and self._files[0][0] is not None and not self._is_atomic:
                self._go_on(only_settle)
        elif is_pruning and not only_settle:
            status = self._prune()
        elif not only_settle:
            self._load_all()
        if steps.errors:
            return Ending(Status.FAILED, steps.errors[0], is_wrong_usage=self._is_wrong_usage)
        open_ends = {
            part.name: each.suspended(given.run)
            for each, (part, _) in self._built.items()
            if isinstance(each, Import) and (each.has_rows_to_prune or (part.without and not self._is_atomic))
        }
        return Ending(status, output=Output(imports=open_ends))

    def _go_on(self, only_settle: bool) -> None:
        """To the files after the one that was cut off."""
        if not only_settle and not self._steps.errors:
            self._note_done()
            self._load_all()

    def _note_done(self) -> None:
        self._done += self._files[0]
        self._given.desk.save(Checkpoint(tuple(self._done)))

    def _load_all(self) -> None:
        entries = self._given.project.runnable
        try:
            files = tuple(tuple(self._assembler.files_of(entries[part.name])) for part in self._parts)
        except UsageError:
            if self._done:
                return  # a hook has moved the loaded files away
            raise
        if self._is_atomic or files == ((None,),):
            self._load(files)
            return
        waiting = [file for file in files[0] if file not in self._done]
        while waiting and not self._steps.errors:
            self._load(((waiting.pop(0),),))
            if not self._steps.errors:
                self._note_done()
        name = self._parts[0].name
        for nth in range(len(self._done) + 1, len(self._done) + 1 + len(waiting)):
            table, error = (
                str(self._given.project.imports[name].definition.table),
                "An earlier file was not loaded.",
            )
            self._given.desk.record(ImportResult(name, table, Status.BLOCKED, error=error), nth)

    def _load(self, files: Files) -> None:
        steps = self._steps
        built = self._assemble(files)
        self._skip_extracts()
        if isinstance(built[0], Export):
            steps.export(built[0])
            return
        group = [each for each in built if isinstance(each, AnyImport)]
        for each in group:
            part = self._built[each][0]
            try:
                if part.fault:
                    raise TargetError(part.fault)
                each.find_table()
                each.check_headers()
                if part.is_second_pass and isinstance(each, Import):
                    each.first_pass = self._first_pass(part, each, group)
            except InladeError as error:
                steps.fail(group, each, error)
                self._is_wrong_usage = (
                    isinstance(error, UsageError) and not self._done and not part.is_second_pass
                )
                return
        self._adopted = committed_in_part(self._given) if files == self._given.checkpoint.files else []
        if self._adopted and isinstance(group[0], Import):  # with several writers, it is alone in its job
            group[0].committed_before = self._adopted
        later = {each: self._built[each][0].later for each in group}
        steps.load(group, later, [each for each in group if self._built[each][0].is_pruned_apart])

    def _first_pass(self, part: Part, second: Import, group: Sequence[AnyImport]) -> Import:
        firsts = (each for each in group if isinstance(each, Import) and each.is_first_pass)
        if first := next((each for each in firsts if each.tally.name == part.name), None):
            return first
        state = self._given.suspended(part.name)
        assert state is not None
        entry = self._given.project.imports[part.name]
        first = Import(entry.definition, second.database, second.feed, is_first_pass=True)
        first.take_up(self._given.run, state)
        return first

    def _skip_extracts(self) -> None:
        """Those that earlier jobs have made."""
        done = {
            name: each for _, _, output in self._given.earlier.values() for name, each in output.feeds.items()
        }
        is_second_pass = self._parts[0].is_second_pass
        for name, each in self._supplier.extracts.items():
            if name in self._given.job.feeds or is_second_pass:
                found = done.get(name, Extracted(0))
                each.has_ended, each.seconds = True, found.seconds
                each.error = FeedError(found.error) if found.error else None

    def _prune(self) -> Status:
        given, name = self._given, self._parts[0].name
        if (state := given.suspended(name)) is None or state.pruning is None:
            return Status.SUCCEEDED
        [each] = self._imports(((None,),))
        each.take_up(given.run, state)
        lost = (job for job, status, _ in given.earlier.values() if job.kind is Kind.LOAD and status.is_loss)
        child = next((job.parts[0].name for job in lost), None)
        self._steps.prune(each, child)
        return Status.BLOCKED if child else Status.SUCCEEDED

    def _imports(self, files: Files) -> list[AnyImport]:
        return [each for each in self._assemble(files) if isinstance(each, AnyImport)]

    def _assemble(self, files: Files) -> list[AnyImport | Export]:
        self._files, self._built = files, {}
        for part, own in zip(self._parts, files, strict=True):
            for nth, file in enumerate(own, len(self._done)):
                entry = self._given.project.runnable[part.name]
                self._built[self._assembler.assemble(entry, part.load, file, part.without)[0]] = part, nth
        return list(self._built)

    def _record(self, each: AnyImport | Export, result: ImportResult) -> None:
        self._given.desk.record(result, self._built[each][1])

    def _save(self, transaction: Transaction, group: Sequence[AnyImport]) -> None:
        run = self._given.run
        if origins := tuple(transaction.origins):
            states = tuple(each.suspended(run) for each in group)
            adopted = tuple(each.folder.relative_to(run.run_folder).as_posix() for each in self._adopted)
            self._given.desk.save(Checkpoint(tuple(self._done), origins, self._files, states, adopted))
