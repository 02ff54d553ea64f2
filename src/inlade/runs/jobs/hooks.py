"""Does the jobs that call a plan's hooks, and that update statistics after a group."""

from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import replace

from inlade.errors import HookError, InladeError
from inlade.loading import hooks
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.model.hooks import HookContext
from inlade.model.plans import PlanHook, SqlHook
from inlade.model.results import Status
from inlade.model.tables import TableName
from inlade.plans.jobs import Kind
from inlade.project.paths import within
from inlade.runs.jobs.assignments import Assignment, Checkpoint, JobResult
from inlade.runs.jobs.takeover import checkpoint_has_committed
from inlade.runs.transaction_retry import in_transaction

# As in PostgreSQL's autovacuum, a table is analysed once 50 rows and a tenth of it have changed.
_BASE_ROWS, _ONE_ROW_IN = 50, 10


def call_hook(assignment: Assignment) -> JobResult:
    plan, kind = assignment.plan, assignment.job.kind
    if kind is Kind.WHEN:
        return JobResult(
            Status.SUCCEEDED
            if all(_holds(assignment, condition) for condition in plan.when)
            else Status.SKIPPED
        )
    if kind is Kind.POST_LOAD and not assignment.run.dry_run:
        _analyze(assignment)
    hook = {Kind.BEFORE: plan.before, Kind.POST_LOAD: plan.after_group, Kind.AFTER: plan.after}.get(
        kind, plan.on_event
    )
    if isinstance(hook, SqlHook):
        if not assignment.run.dry_run:
            _execute(assignment, hook)
    elif hook and (kind is Kind.BEFORE or not assignment.run.dry_run):
        hooks.call(hook, _context(assignment))
    return JobResult(Status.SUCCEEDED)


def _context(assignment: Assignment) -> HookContext:
    job, names = assignment.job, {part.name for part in assignment.job.parts}
    results = hooks.by_level(
        result
        for result in assignment.reporter.results()
        if job.kind is not Kind.POST_LOAD or result.name in names
    )
    context = hooks.context_for(assignment.run, Tally(assignment.plan.name, ""), None, with_result=False)
    arrival, due_at = assignment.request.arrival, assignment.request.due_at
    file = within(assignment.project.folder, arrival.path) if arrival else None
    return replace(context, results=results, group=job.group, event=job.event, due_at=due_at, file=file)


def _holds(assignment: Assignment, hook: PlanHook) -> bool:
    if isinstance(hook, SqlHook):
        target = assignment.databases.of(hook.connection).target
        target.begin(writing=False)
        try:
            answer = target.execute(hook.sql)
        finally:
            target.rollback()
        if isinstance(answer, str):
            raise HookError(f"The SQL of `when` gave the text {answer!r}. It must give true or false.")
        return bool(answer)
    try:
        answer = hooks.resolved(hook)(_context(assignment))
    except InladeError:
        raise
    except (Exception, SystemExit) as error:
        raise hooks.failure(hook, error) from error
    if answer is None:
        raise HookError(f"The hook {hook} returned nothing. For `when`, return True or False.")
    return bool(answer)


def _execute(assignment: Assignment, hook: SqlHook) -> None:
    def work(transaction: Transaction) -> None:
        # Saved first, as the user's SQL may hold a COMMIT of its own.
        assignment.reporter.save(Checkpoint(origins=(transaction.marked(),)))
        transaction.target.execute(hook.sql)

    if not checkpoint_has_committed(assignment, may_repeat=False):
        name = f"{assignment.job.name} of {assignment.plan.name}"
        in_transaction(assignment.run, assignment.databases.of(hook.connection), name, work, lambda: None)


def _analyze(assignment: Assignment) -> None:
    tables = {
        name: (entry.connection, table)
        for part in assignment.job.parts
        if part.table and (entry := assignment.project.imports.get(part.name))
        for name, table in ((part.name, part.table), *part.children)
    }
    changed: dict[str, Counter[TableName]] = defaultdict(Counter)
    for result in hooks.by_level(assignment.reporter.results()):
        if result.name in tables:
            connection, table = tables[result.name]
            changed[connection][table] += result.written
    for connection, counts in changed.items():
        for table in (table for table, count in counts.items() if count > _BASE_ROWS):
            # Statistics only speed queries up, so a failure here does not fail the run.
            with (
                suppress(InladeError),
                closing(Transaction(assignment.run, assignment.databases.of(connection), "")) as transaction,
            ):
                transaction.target.analyze(table, (counts[table] - _BASE_ROWS) * _ONE_ROW_IN)
                transaction.commit()
