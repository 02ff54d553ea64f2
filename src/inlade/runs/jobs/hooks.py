"""The jobs that call a plan's hooks, and its post-load work."""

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
from inlade.runs.attempts import in_transaction
from inlade.runs.jobs.assignments import Assignment, Checkpoint, Ending
from inlade.runs.jobs.recovering import checkpoint_has_committed

# As PostgreSQL's autovacuum reckons it.
_MUCH_ROWS, _MUCH_SHARE = 50, 10  # more than so many rows, and one in so many


def call_hook(given: Assignment) -> Ending:
    plan, kind = given.plan, given.job.kind
    if kind is Kind.WHEN:
        return Ending(Status.SUCCEEDED if all(_holds(given, each) for each in plan.when) else Status.SKIPPED)
    if kind is Kind.POST_LOAD and not given.run.dry_run:
        _analyze(given)
    hook = {Kind.BEFORE: plan.before, Kind.POST_LOAD: plan.after_group, Kind.AFTER: plan.after}.get(
        kind, plan.on_event
    )
    if isinstance(hook, SqlHook):
        if not given.run.dry_run:
            _execute(given, hook)
    elif hook and (kind is Kind.BEFORE or not given.run.dry_run):
        hooks.call(hook, _context(given))
    return Ending(Status.SUCCEEDED)


def _context(given: Assignment) -> HookContext:
    job, names = given.job, {part.name for part in given.job.parts}
    results = tuple(
        each for each in given.desk.results() if job.kind is not Kind.POST_LOAD or each.name in names
    )
    context = hooks.context_for(given.run, Tally(given.plan.name, ""), None, with_result=False)
    arrival, due_at = given.request.arrival, given.request.due_at
    file = within(given.project.folder, arrival.path) if arrival else None
    return replace(context, results=results, group=job.group, event=job.event, due_at=due_at, file=file)


def _holds(given: Assignment, hook: PlanHook) -> bool:
    if isinstance(hook, SqlHook):
        target = given.databases.of(hook.connection).target
        target.begin(writing=False)
        try:
            answer = target.execute(hook.sql)
        finally:
            target.rollback()
        if isinstance(answer, str):
            raise HookError(f"The SQL of `when` gave the text {answer!r}. It must give true or false.")
        return bool(answer)
    try:
        answer = hooks.resolved(hook)(_context(given))
    except InladeError:
        raise
    except (Exception, SystemExit) as error:
        raise hooks.failure(hook, error) from error
    if answer is None:
        raise HookError(f"The hook {hook} returned nothing. For `when`, return True or False.")
    return bool(answer)


def _execute(given: Assignment, hook: SqlHook) -> None:
    def work(transaction: Transaction) -> None:
        # Saved first, as the user's SQL may hold a COMMIT of its own.
        given.desk.save(Checkpoint(origins=(transaction.marked(),)))
        transaction.target.execute(hook.sql)

    if not checkpoint_has_committed(given, may_repeat=False):
        name = f"{given.job.name} of {given.plan.name}"
        in_transaction(given.run, given.databases.of(hook.connection), name, work, lambda: None)


def _analyze(given: Assignment) -> None:
    tables = {part.name: part.table for part in given.job.parts}
    changed: dict[str, Counter[TableName]] = defaultdict(Counter)
    for each in given.desk.results():
        if (table := tables.get(each.name)) and (entry := given.project.imports.get(each.name)):
            changed[entry.connection][table] += each.written
    for connection, counts in changed.items():
        for table in (table for table, count in counts.items() if count > _MUCH_ROWS):
            # Statistics only speed queries up, so a failure here is none of the run's.
            with (
                suppress(InladeError),
                closing(Transaction(given.run, given.databases.of(connection), "")) as own,
            ):
                own.target.analyze(table, (counts[table] - _MUCH_ROWS) * _MUCH_SHARE)
                own.commit()
