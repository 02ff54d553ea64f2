"""Writes documents a few at a time, for `commit_every`, once a rehearsal has shown what each will change.

A part takes only documents that can be written without the others. Any other is left for the last round,
which has all that are unchanged, faulty or bound together, and gives them the outcomes of one transaction.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from inlade.changes.absent_rows import LISTED_PARENTS
from inlade.changes.change_set import ChangeSet, Part
from inlade.changes.duplicates import SUPERSEDED
from inlade.changes.pending import Action
from inlade.errors import UsageError
from inlade.loading.committed_rows import APPENDED, find_appended
from inlade.loading.documents.faults import Faults
from inlade.loading.documents.level_writer import LevelWriter
from inlade.loading.prune import Pruner, Removal
from inlade.loading.superseded_rows import key_text
from inlade.loading.transaction import StartOver
from inlade.mapping.snapshots import load_parquet
from inlade.messages import advice
from inlade.model.definitions import IfUnknown
from inlade.model.feeds import ROW
from inlade.targets.protocol import RowRefusedError

_CARRIED = ("inserted", "updated", "deleted", "unchanged", "superseded", "pruned")

_Group = tuple[int, int]  # the first of the documents that share a key, and how many rows they change


class DocumentParts:
    def __init__(self, top: LevelWriter, faults: Faults, write_round: Callable[[str], object]) -> None:
        """`write_round` writes the documents that meet a condition on `document`."""
        self._top = top
        self._faults = faults
        self._write_round = write_round
        self._workspace = workspace = top.workspace
        self._transaction = top.rows.transaction
        self._weights = f"{workspace.schema}.weights"
        self._left = f"{workspace.schema}.left_for_last"
        self._warnings: dict[LevelWriter, list[str]] = {}
        self._kept = 0  # by a pruning that came first
        workspace.run(f"""
            create table {self._weights} (document bigint, level varchar, prunes boolean, weight bigint);
            create table {self._left} (document bigint);
            create table done_documents (document bigint)
        """)
        top.done = "document in (from done_documents)"
        self._refuse_lenient_lookups()

    def skip_appended(self) -> None:
        """Pass over the documents that earlier attempts at an append have committed."""
        if self._transaction.earlier and (feed := self._top.rows.feed_digest):
            find_appended(self._workspace, self._transaction.earlier, feed)
            appended = f"records semi join {APPENDED} using ({ROW})"
            self._workspace.run(f"insert into done_documents select distinct document from {appended}")

    def weigh(self, rehearsed: Sequence[ChangeSet]) -> None:
        """Call this as the rehearsal ends, while its change sets are still there."""
        for level in self._top:
            level.finish()  # so that a row which is rejected on its own stays so in every round
            tally = level.rows.context.tally
            self._warnings[level] = list(tally.warnings)
            for change_set in (written for written in rehearsed if written.subject.name == tally.name):
                for part in change_set.parts:
                    self._weigh(level, change_set, part)
        self._find_groups()

    def write(self) -> None:
        """Prune, if that comes first, and then write the parts."""
        top, transaction = self._top, self._transaction
        for level in top:
            level.rows.is_rehearsed = True
        if top.rows.removal and top.rows.removal[1]:
            tally = top.rows.context.tally
            self.remove(top.rows.removal[0])
            self._carry(["pruned"])
            top.prunes, self._kept, self._warnings[top] = False, tally.kept, list(tally.warnings)
        groups = self._workspace.run("from changed_groups order by 1")
        # A document may have failed only as it refers to a later one.
        while groups and len(failed := self._write_groups(groups)) < len(groups):
            groups = failed
        transaction.commit_part()  # so that no row stays locked while the last round compares

    def remove(self, removal: Removal) -> None:
        """Prune whole documents, in parts."""
        top = self._top
        assert top.binding is not None
        Pruner(top.rows.begin_writing(top.binding)).remove(removal)
        top.rows.save_pruned()

    def finish(self) -> None:
        """Call this after the last round, whose warnings have only the figures of its own documents."""
        self._top.rows.context.tally.kept += self._kept
        for level, warnings in self._warnings.items():
            tally, known = level.rows.context.tally, set(map(_gist, warnings))
            tally.warnings = [*warnings, *(text for text in tally.warnings if _gist(text) not in known)]

    def _write_groups(self, groups: list[_Group]) -> list[_Group]:
        """Return the groups that could not be written."""
        assert self._transaction.parts is not None
        waiting, failed = deque(_packed(groups, self._transaction.parts.rows)), []
        while waiting:
            part = waiting.popleft()
            self._transaction.commit_part()
            if (culprits := self._try(part)) is None:
                continue
            if culprits or len(part) == 1:
                failed += [group for group in part if group[0] in culprits or not culprits]
                rest = [[group for group in part if culprits and group[0] not in culprits]]
            else:
                rest = [part[len(part) // 2 :], part[: len(part) // 2]]
            waiting.extendleft(filter(None, rest))
        return sorted(failed, reverse=groups[0] < groups[-1])

    def _try(self, part: list[_Group]) -> set[int] | None:
        """Write the part or else return the groups at fault, which are none if that is unknown."""
        workspace, transaction, levels = self._workspace, self._transaction, list(self._top)
        workspace.load(
            "in_part", [pa.table({"leader": pa.array([leader for leader, _ in part], pa.int64())})]
        )
        documents = "select document from document_groups semi join in_part using (leader)"
        culprits: set[int] = set()
        try:
            with transaction.savepoint():
                self._write_round(f"document in ({documents})")
                culprits = {
                    leader for level in levels for (leader,) in level.workspace.run(self._newly_faulty(level))
                }
                is_too_large = transaction.room < 0 and len(part) > 1
                if culprits or is_too_large or any(level.rows.context.tally.kept for level in levels):
                    raise StartOver
        except (StartOver, RowRefusedError):
            return culprits & {leader for leader, _ in part}
        workspace.run(f"insert into done_documents {documents}")
        self._carry(_CARRIED)
        for level in levels[1:]:
            level.rows.save_pruned()
        return None

    def _newly_faulty(self, level: LevelWriter) -> str:
        return f"""
            select distinct leader from {level.rows.rejects.name} anti join known_faults using ({ROW})
            join records using ({ROW}) join {self._workspace.schema}.document_groups using (document)
        """

    def _carry(self, outcomes: Sequence[str]) -> None:
        """Keep the counts so far, with which each later round then starts."""
        for level in self._top:
            tally = level.rows.context.tally
            level.carried = Counter({name: tally.counts[name] for name in outcomes})
            level.carried["pruned"] += tally.pruned_with_parent
            tally.pruned_with_parent = 0

    def _weigh(self, level: LevelWriter, change_set: ChangeSet, part: Part) -> None:
        rows, binding, name = (
            load_parquet(level.workspace, change_set.folder / part.file),
            level.binding,
            level.workspace.schema,
        )
        own = f"select document from {rows} as written join records on {ROW} = written.row"
        if (documents := self._parents_of(level, part, rows) if change_set.subject.prunes else own) is None:
            return
        level.workspace.run(f"""
            insert into {self._weights}
            select document, '{name}', {change_set.subject.prunes}, count(*) from ({documents}) group by all
        """)
        is_own = binding and change_set.subject.table == binding.table.name and not change_set.subject.prunes
        if binding and is_own and part.action is Action.UPDATE and level is not self._top and level.may_move:
            links = [value.column.name for value in binding.link if value.column.name in part.columns]
            has_moved = " or ".join(
                f"{part.before(link)} is distinct from {part.after(link)}" for link in links
            )
            self._wait_for_moves(level, part, f"(from {rows} where {has_moved or 'false'})")

    def _wait_for_moves(self, level: LevelWriter, part: Part, moved: str) -> None:
        """A row that gets another parent must not be pruned first, on its own or with the one that it had."""
        if not level.workspace.count(moved):
            return
        above = (other.workspace.schema for other in self._top if other is not level and level in list(other))
        names = ", ".join(f"'{name}'" for name in above)
        level.workspace.run(f"""
            insert into {self._left} {self._parents_of(level, part, moved)};
            insert into {self._left} select document from {self._weights} where prunes and level in ({names})
        """)

    def _parents_of(self, level: LevelWriter, part: Part, rows: str) -> str | None:
        """Return a query for the document that lists the stored parent of each of these changed rows."""
        link = level.binding.link if level.binding else ()
        if not link or any(value.column.name not in part.columns for value in link):
            return None
        parent = next(other for other in self._top if level in other.children).workspace.schema
        same = " and ".join(f"{value.slot} = {part.before(value.column.name)}" for value in link)
        return f"""
            select above.document from {rows} as written join {LISTED_PARENTS} as listed on {same}
            join {parent}.records as above on above.{ROW} = listed.parent
        """

    def _find_groups(self) -> None:
        """Documents that repeat a key are merged, and so must be written together."""
        workspace, top = self._workspace, self._top
        merged = f"""
            select own.document, winners.document as other from {SUPERSEDED} as merged
            join records as own on own.{ROW} = merged.{ROW} join records as winners on winners.{ROW} = winner
        """
        pairs = merged if top.binding else "select 0 as document, 0 as other limit 0"
        workspace.create(
            "document_groups",
            f"""
            select document, coalesce(any_value(other), document) as leader
            from records left join ({pairs}) using (document) group by document
            """,
        )
        groups = f"{workspace.schema}.document_groups"
        for level in (level for level in top if level.binding and level is not top):
            level.workspace.run(f"""
                insert into {self._left}
                select unnest([pairs.document, other]) from ({merged}) as pairs
                join {groups} as one on one.document = pairs.document
                join {groups} as another on another.document = other where one.leader <> another.leader
            """)
        if top.binding and top.binding.boundaries:  # a later version may stand in for a faulty document
            keys = (
                f"select document, {key_text(top.binding)} as key from all_mapped join records using ({ROW})"
            )
            faulty = f"select key from ({keys}) semi join {self._faults.name} using (document)"
            workspace.run(f"insert into {self._left} select document from ({keys}) where key in ({faulty})")
        workspace.create(
            "changed_groups",
            f"""
            select leader, sum(weight)::bigint from {self._weights} join document_groups using (document)
            where leader not in (select leader from document_groups semi join {self._left} using (document))
            group by leader
            """,
        )

    def _refuse_lenient_lookups(self) -> None:
        """In a part, such a look-up would take a row that is still to come for one that is missing."""
        bindings = [level.binding for level in self._top if level.binding]
        written = {binding.table.name for binding in bindings}
        for lookup in (lookup for binding in bindings for lookup in binding.lookups):
            if lookup.parent.name in written and lookup.if_unknown is not IfUnknown.REJECT:
                raise UsageError(
                    advice(
                        "{commit_every} cannot serve these documents: {} refers to {}, which they fill "
                        "themselves, and has {if_unknown}. Leave one of the two out.",
                        lookup.label,
                        lookup.parent.name,
                    )
                )


def _packed(groups: Sequence[_Group], most: int) -> Iterator[list[_Group]]:
    part: list[_Group] = []
    rows = 0
    for group in groups:
        if part and rows + group[1] > most:
            yield part
            part, rows = [], 0
        part.append(group)
        rows += group[1]
    if part:
        yield part


def _gist(warning: str) -> str:
    """Return what two warnings share if they differ only in their figures."""
    return re.sub(r"[\d,]+|s\b|\b(?:was|were)\b", "", warning)
