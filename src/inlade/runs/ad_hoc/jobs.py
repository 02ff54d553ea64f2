"""Plans and runs imports that no project defines. They all write to one database."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inlade.errors import InladeError, UsageError
from inlade.loading.pipeline import Import, Loadable
from inlade.model.plans import Group, Member, PlanDefinition
from inlade.model.results import RunResult, Status
from inlade.plans.builder import jobs_of
from inlade.plans.graph import Node, Reference
from inlade.plans.jobs import Job, Kind
from inlade.runs.inline_executor import InlineReporter, execute
from inlade.runs.jobs.assignments import EarlierJobs, Imports, JobResult, check_usage
from inlade.runs.jobs.loader import Loader
from inlade.runs.recorder import RunSettings
from inlade.runs.referenced_tables import Tables


def run_without_project(
    entries: Sequence[Loadable], settings: RunSettings, is_atomic: bool = False
) -> RunResult:
    """Wrong usage that the headers reveal is raised before a run is recorded.

    Entries of one name load one after another, like the files of one import.
    """
    by_name: dict[str, list[Loadable]] = {}
    for entry in entries:
        by_name.setdefault(entry.definition.name, []).append(entry)
    imports, fault = Imports(), _fault_in_connecting(entries[0])
    for entry in () if fault else entries:
        check_usage(entry, is_alone=len(entries) == 1)
    plan = PlanDefinition(settings.name, (Group(tuple(map(Member, by_name)), is_atomic=is_atomic),))
    nodes = [_node(namesakes, fault, is_alone=len(by_name) == 1) for namesakes in by_name.values()]
    jobs = jobs_of(plan, nodes, {}, {})
    for part in (part for job in jobs if job.kind is Kind.LOAD for part in job.parts):
        namesakes = by_name[part.name]
        imports.files[part.name] = [None] if len(namesakes) == 1 else [*map(str, range(len(namesakes)))]
        if part.without and isinstance(whole := namesakes[0], Import):
            namesakes = [whole.first_pass(part.without)]
        for file, entry in zip(imports.files[part.name], namesakes, strict=True):
            imports.made[imports.key_of(part, file)] = entry

    def do(job: Job, reporter: InlineReporter, earlier: EarlierJobs) -> JobResult:
        if job.kind is Kind.POST_LOAD:  # there is no hook, and statistics are left to the database
            return JobResult(Status.SUCCEEDED)
        try:
            return Loader(
                job=job,
                imports=imports,
                run=reporter.context,
                reporter=reporter,
                earlier=earlier,
                is_atomic=is_atomic,
                expect=reporter.expect,
            ).perform()
        except InladeError as error:
            return JobResult(Status.FAILED, error)

    pending = [entry.tally.result(Status.PENDING) for name in imports.files for entry in by_name[name]]
    return execute(jobs, do, pending, settings)


def _fault_in_connecting(entry: Loadable) -> str | None:
    """Connect once for all the imports, and return the error if that fails."""
    try:
        _ = entry.database.target
    except UsageError:
        raise
    except InladeError as error:
        return str(error)
    return None


def _node(namesakes: Sequence[Loadable], fault: str | None, is_alone: bool) -> Node:
    entry, definition = namesakes[0], namesakes[0].definition
    tables = Tables("", None if fault or is_alone else entry.database.catalog)
    return Node(
        name=definition.name,
        group=0,
        writes=tables.place(definition.table),
        mode=definition.mode,
        references=tuple(_references(entry, tables, len(namesakes) == 1))
        if isinstance(entry, Import)
        else (),
        prunes=bool(definition.prune),
        fault=fault,
        children=tables.children(definition),
    )


def _references(entry: Import, tables: Tables, is_whole: bool) -> Iterator[Reference]:
    """With no project in which to settle a cycle, any reference may be broken, the least needed first."""
    binding = entry.binding
    definition = replace(entry.definition, key=binding.key_columns) if binding else entry.definition
    for reference in tables.references(definition, is_whole):
        is_filled = not binding or not reference.columns or any(map(binding.assignment, reference.columns))
        yield replace(reference, cost_of_breaking=(1 if reference.optional else 2) if is_filled else 0)
