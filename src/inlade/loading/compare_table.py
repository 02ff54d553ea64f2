"""Tells whether a table equals an import's feed, by counting the changes that a load would plan."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from inlade.changes.absent_rows import LISTED_PARENTS, TO_PRUNE, find_rows_to_prune
from inlade.changes.codes import Codes
from inlade.changes.diff import inserted_values
from inlade.changes.find_changes import Plan, Planner
from inlade.changes.parent_rows import PARENT_ROWS, note_missing
from inlade.changes.pending import ACTION, Action, PendingChanges, new
from inlade.loading.attempt import Attempt
from inlade.loading.pipeline import Import
from inlade.loading.prepare_step import Prepared
from inlade.loading.preview_check import volatile_columns
from inlade.loading.rejects.report import commonest_reasons
from inlade.loading.superseded_rows import withdraw_mended
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.binding import Binding, SequenceValue
from inlade.mapping.constants import cast_constant, default_of
from inlade.mapping.equality import comparable, is_keep
from inlade.mapping.mapped import MAPPED
from inlade.mapping.names import listed, loose
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, old
from inlade.mapping.workspace import literal
from inlade.model.definitions import Mode
from inlade.model.feeds import LINE, ROW
from inlade.model.results import Change, ImportVerification, Verdict
from inlade.model.tables import Table
from inlade.model.values import KEEP, display_value

if TYPE_CHECKING:
    from inlade.loading.documents.writer import DocumentWriter

_SAMPLE_OF_EACH_KIND = 10

# Given for a feed whose files load one after another, so that a later file mends an earlier one.
# It takes a file and the name of a part of its name, such as `date`, and returns that part.
FileSeries = Callable[[str, str], str]


@dataclass(frozen=True)
class VerifiedLevel:
    """An import, or one of its children."""

    result: ImportVerification
    table: Table | None
    binding: Binding | None


def verify_import(entry: Import, transaction: Transaction, series: FileSeries | None) -> list[VerifiedLevel]:
    """The transaction must be a dry run's, and the import's feed must be whole."""
    with entry.writers(transaction, is_series=bool(series)) as (writer, documents):
        if documents:
            return _verify_documents(documents, series)
        result = _equal(entry.tally)
        if writer and writer.prepared.has_any_row:
            result = _compare(writer.map(may_prune=False), series)
            result = _with_rejects(result, writer.rejects, writer.prepared)
        else:
            result = _compare_with_nothing(entry, transaction, writer.prepared if writer else None, result)
    verified = [_concluded(result, entry.tally, entry.table, entry.binding)]
    for name, tally in entry.tally.descendants.items():
        error = "The feed has no documents, so it names no parent whose children could be compared."
        result = ImportVerification(name, tally.table, Verdict.UNCHECKED, error=error)
        verified.append(VerifiedLevel(result, None, None))
    return verified


def _verify_documents(documents: "DocumentWriter", series: FileSeries | None) -> list[VerifiedLevel]:
    """Compare each level under the stored rows that the level above has matched."""
    results: dict[str, ImportVerification] = {}

    def compare(attempt: Attempt) -> None:
        results[attempt.tally.name] = _compare(attempt, series)
        if attempt.binding.referenced:
            note_missing(attempt.workspace, attempt.binding)

    documents.compare(compare)
    verified = []
    for level in documents.levels:
        tally = level.context.tally
        result = _with_rejects(results.get(tally.name, _equal(tally)), level.rejects, level.prepared)
        result = replace(result, read=tally.counts["read"])
        verified.append(_concluded(result, tally, level.bound.table, level.bound.binding))
    return verified


def _equal(tally: Tally) -> ImportVerification:
    return ImportVerification(tally.name, tally.table, Verdict.EQUAL)


def _concluded(
    result: ImportVerification, tally: Tally, table: Table | None, binding: Binding | None
) -> VerifiedLevel:
    if table and table.hides_rows:
        tally.warn(f"Row security limits this to the rows of {table.name} that this role sees.")
    is_wrong = result.missing or result.differing or result.rejected
    status = Verdict.DIFFERS if is_wrong else Verdict.EXTRA if result.extra else result.status
    return VerifiedLevel(replace(result, status=status, warnings=tuple(tally.warnings)), table, binding)


def _compare(attempt: Attempt, series: FileSeries | None) -> ImportVerification:
    attempt.transaction.run.counter(attempt.tally.name, "comparing")
    binding = _without_volatile_columns(attempt.binding)
    attempt = replace(attempt, binding=_in_series(attempt, binding, series) if series else binding)
    compare = _compare_by_key if binding.definition.mode.keyed else _compare_as_multisets
    result = compare(attempt, _equal(attempt.tally))
    codes = Codes(attempt.transaction.database.catalog, binding.table.name, binding.definition.columns)
    return replace(result, sample=tuple(codes.named(result.sample)))


def _compare_by_key(attempt: Attempt, result: ImportVerification) -> ImportVerification:
    workspace, binding, mode = attempt.workspace, attempt.binding, attempt.binding.definition.mode
    if not (binding.definition.children or binding.link):  # a document is overtaken only whole
        withdraw_mended(workspace, attempt.rejects, binding)
    plan = _planner(attempt).plan(MAPPED, lock=False, dry_run=True)
    plan, edits, edited = _without_spared_edits(attempt, plan)
    attempt.tally.warn(*plan.warnings)
    # A row that `mode: delete` lists, and that is still there, is not as the source says.
    kinds = {Action.INSERT: "missing", Action.UPDATE: "differing", Action.DELETE: "differing"}
    counts = dict(workspace.run(f"select {ACTION}, count(*) from {plan.records.name} group by all"))
    sample = [*_sample(attempt, plan.records, kinds), *edits]
    updates, extra = mode in (Mode.UPSERT, Mode.UPDATE), 0
    if mode is not Mode.DELETE:
        absent = find_rows_to_prune(workspace, attempt.snapshots, attempt.rejects, binding, only_counts=True)
        extra = absent.count
        if absent.without_key:
            attempt.tally.warn(f"{absent.without_key:,} stored rows have an empty key, and were left out.")
        workspace.view(
            "surplus",
            f"select '{Action.DELETE}' as {ACTION}, null as {ROW}, null as {LINE}, * from {TO_PRUNE}",
        )
        surplus = PendingChanges("surplus", binding.table, binding.key_columns, binding.key_columns, ())
        sample += _sample(attempt, surplus, {Action.DELETE: "extra"})
    compared = [
        assignment.column.name for assignment in binding.assignments if updates and not assignment.insert_only
    ]
    return replace(
        result,
        matching=plan.unchanged - edited if updates else plan.skipped,
        missing=counts.get(Action.INSERT, 0),
        differing=counts.get(Action.UPDATE, 0) + counts.get(Action.DELETE, 0),
        extra=extra,
        spared=plan.skipped + edited if updates else 0,
        columns=tuple(dict.fromkeys([*binding.key_columns, *compared])),
        sample=tuple(sample),
    )


def _without_spared_edits(attempt: Attempt, plan: Plan) -> tuple[Plan, list[Change], int]:
    """Plan again under `overwrite`. Also return a sample and the count of the rows that it leaves alone."""
    workspace, binding = attempt.workspace, attempt.binding
    if not (changes := attempt.feed_changes and attempt.feed_changes(binding)):
        return plan, [], 0
    differing = replace(plan.records, name="spared_edits")
    workspace.create(differing.name, f"from {plan.records.name} where {ACTION} = '{Action.UPDATE}'")
    changes.find(attempt.rejects, skips_unchanged=False)
    sparing = replace(binding, spared=changes.flag(skips_unchanged=False))
    plan = _planner(replace(attempt, binding=sparing)).plan(MAPPED, lock=False, dry_run=True)
    workspace.run(f"delete from {differing.name} where {ROW} in (select {ROW} from {plan.records.name})")
    return plan, list(_sample(attempt, differing, {Action.UPDATE: "spared"})), workspace.count(differing.name)


def _compare_as_multisets(attempt: Attempt, result: ImportVerification) -> ImportVerification:
    attempt.tally.warn(*_planner(attempt).look_up(MAPPED)[1])
    changes, total = _unmatched_rows(attempt, _expected_values(attempt))
    counts = dict(attempt.workspace.run(f"select {ACTION}, count(*) from {changes.name} group by all"))
    return replace(
        result,
        matching=total - counts.get(Action.INSERT, 0),
        missing=counts.get(Action.INSERT, 0),
        extra=counts.get(Action.DELETE, 0),
        columns=changes.written,
        sample=tuple(_sample(attempt, changes, {Action.INSERT: "missing", Action.DELETE: "extra"})),
    )


def _expected_values(attempt: Attempt) -> dict[str, str]:
    """Return SQL for what a row would hold in each column, except those that only the database knows."""
    binding, inserted = attempt.binding, inserted_values(attempt.binding)
    volatile = set(volatile_columns(binding.definition.columns))
    expected, uncompared = {}, []
    for assignment in binding.assignments:
        column = binding.table.column(assignment.column.name)
        if isinstance(assignment.value, SequenceValue) or loose(column.name) in volatile:
            continue
        value = inserted[column.name]
        is_unknowable = column.has_default and column.constant_default is None
        if is_unknowable and attempt.workspace.count(f"(from live where {is_keep(value)} limit 1)"):
            uncompared.append(column.name)
        else:
            default = literal(default_of(column))
            expected[column.name] = f"case when {is_keep(value)} then {default} else {value} end"
    if uncompared:
        attempt.tally.warn(f"Not compared, as empty cells take a default that varies: {listed(uncompared)}.")
    return expected


def _unmatched_rows(attempt: Attempt, expected: dict[str, str]) -> tuple[PendingChanges, int]:
    """Return the inserts and deletes that would make a keyless table equal the feed, and the feed's size."""
    workspace, binding, table = attempt.workspace, attempt.binding, attempt.binding.table
    cells = "".join(f", {value} as {new(table, name)}" for name, value in expected.items())
    workspace.view("feed_rows", f"select {ROW}, {LINE} {cells} from live")
    stored = _stored_rows(attempt, list(dict.fromkeys([*expected, *binding.referenced])))
    ids = [old(table, name) for name in binding.referenced]

    def numbered(relation: str, place: str, values: list[str], ranks: Sequence[str] = ()) -> str:
        """Only a digest of each row is joined, so wide rows need no more memory."""
        texts = (
            comparable(table.column(name).type, value) for name, value in zip(expected, values, strict=True)
        )
        order = "".join(f"length({rank}), {rank}, " for rank in ranks)
        return f"""
            select *, row_number() over (partition by digest order by {order} place) as copy
            from (select {"".join(f"{rank}, " for rank in ranks)} {place} as place,
                         md5_number(to_json([{", ".join(texts)}]::varchar[])) as digest
                  from {relation})
        """

    olds, news = ([side(table, name) for name in expected] for side in (old, new))
    total = workspace.create("feed_copies", numbered("feed_rows", ROW, news))
    workspace.create("stored_copies", numbered(stored, "rowid", olds, ids))
    if ids:  # of equal parents, the first in the feed is taken for the one with the lowest id
        workspace.run(f"""
            insert into {PARENT_ROWS} by name
            select feed_copies.place as {ROW}, feed_copies.place as winner, false as is_skipped,
                   {", ".join(ids)}
            from feed_copies left join stored_copies using (digest, copy)
        """)
    lacking = "select place from {} anti join {} using (digest, copy)"
    changes = PendingChanges("unmatched", table, (), tuple(expected), tuple(expected))
    workspace.create(
        changes.name,
        f"""
        select '{Action.INSERT}' as {ACTION}, * from feed_rows
        where {ROW} in ({lacking.format("feed_copies", "stored_copies")})
        union all by name
        select '{Action.DELETE}' as {ACTION}, * from {stored}
        where rowid in ({lacking.format("stored_copies", "feed_copies")})
        """,
    )
    return changes, total


def _stored_rows(attempt: Attempt, columns: list[str]) -> str:
    """Fetch the table or, for a child, its rows under the parents whose lists the feed has."""
    table, link = attempt.binding.table, attempt.binding.link
    probes = [Probe(value.column, value.column.equality, value.slot) for value in link]
    stored = attempt.snapshots.fetch(table, columns, probes, LISTED_PARENTS if link else "")
    if link:
        same = " and ".join(
            f"({key(old(table, value.column.name))}) = ({key(value.slot)})"
            for key, value in zip(stored.keys, link, strict=True)
        )
        attempt.workspace.create(stored.name, f"from {stored.name} semi join {LISTED_PARENTS} on {same}")
    return stored.name


def _compare_with_nothing(
    entry: Import, transaction: Transaction, prepared: Prepared | None, result: ImportVerification
) -> ImportVerification:
    """Handle a feed that has neither rows nor columns, or whose hooks let no row pass."""
    assert entry.table is not None
    prune = entry.definition.prune
    if entry.definition.history or (prune and (prune.scope or prune.set)):
        error = "The feed has no rows or columns, so it is unknown which stored rows pruning would remove."
        return replace(result, status=Verdict.UNCHECKED, error=error)
    if entry.definition.mode is not Mode.DELETE and not (prune and prune.within):
        result = replace(result, extra=transaction.target.count_rows(entry.table, None))
    if prepared is None:
        return result
    with transaction.run.workspace() as workspace:
        prepared.reject_all_dropped(rejects := Rejects(workspace))
        return _with_rejects(result, rejects, prepared)


def _planner(attempt: Attempt) -> Planner:
    catalog = attempt.transaction.database.catalog
    return Planner(attempt.workspace, attempt.snapshots, catalog, attempt.rejects, attempt.binding)


def _without_volatile_columns(binding: Binding) -> Binding:
    """A column such as `sql: now()` would differ in every row."""
    volatile = set(volatile_columns(binding.definition.columns))
    assignments = (
        replace(assignment, insert_only=True) if loose(assignment.column.name) in volatile else assignment
        for assignment in binding.assignments
    )
    return replace(binding, assignments=tuple(assignments))


def _in_series(attempt: Attempt, binding: Binding, series: FileSeries) -> Binding:
    """Give each file's rows the parts of that file's name, as the files were mapped as one feed."""
    starts, zone = [start for start, _ in binding.files], binding.definition.read.timezone
    for value in binding.inputs:
        if (part := value.rule.name_part) and starts:
            texts = (cast_constant(value.column, series(file, part), zone) for _, file in binding.files)
            rows = ", ".join(f"({start}, {literal(text)})" for start, text in zip(starts, texts, strict=True))
            attempt.workspace.run(f"""
                update {MAPPED} set {value.slot} = named.part
                from (select {ROW}, part from {MAPPED}
                      asof join (values {rows}) as files (start, part) on {ROW} >= start) as named
                where named.{ROW} = {MAPPED}.{ROW}
            """)
    return replace(binding, boundaries=tuple(starts[1:]))


def _with_rejects(result: ImportVerification, rejects: Rejects, prepared: Prepared) -> ImportVerification:
    count = rejects.count()
    reasons = commonest_reasons(rejects, prepared.sent) if count else ()
    return replace(result, read=prepared.sent.rows, rejected=count, reject_reasons=reasons)


def _sample(attempt: Attempt, changes: PendingChanges, kinds: dict[Action, str]) -> Iterator[Change]:
    table, files = changes.table, attempt.binding.files
    starts, version = [start for start, _ in files], attempt.subject.version_column
    order = ", ".join([ROW, *(old(table, name) for name in changes.fetched)])
    for action, kind in kinds.items():
        rows = f"from {changes.name} where {ACTION} = '{action}' order by {order}"
        for row in attempt.workspace.arrow(f"{rows} limit {_SAMPLE_OF_EACH_KIND}").to_pylist():
            stored = {name: row[old(table, name)] for name in changes.fetched if action is not Action.INSERT}
            expected = {
                name: value
                for name in changes.written
                if action is not Action.DELETE
                and name != version
                and (value := row[new(table, name)]) != KEEP
            }
            key = {name: display_value((stored or expected).get(name)) for name in changes.key}
            if action is Action.UPDATE:
                expected = {name: value for name, value in expected.items() if value != stored.get(name)}
                stored = {name: stored.get(name) for name in expected}
            file = files[bisect_right(starts, row[ROW]) - 1][1] if files and row[ROW] is not None else None
            before, after = (
                {name: display_value(value) for name, value in values.items()}
                for values in (stored, expected)
            )
            yield Change(kind, key, before, after, file, row[LINE])
