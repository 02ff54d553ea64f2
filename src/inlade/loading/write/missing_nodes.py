"""Gathers the nodes that paths lack, with their values, as rows to insert into their tree."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow as pa

from inlade.changes.pending import ACTION, Action, new
from inlade.mapping.binding import Binding, Input, Lookup, Tree, Value, walk
from inlade.mapping.casts import Spelling
from inlade.mapping.equality import KEEP_SQL
from inlade.mapping.expressions import referenced_columns
from inlade.mapping.lookups import path_column
from inlade.mapping.mapper import CastPlan, Mapper
from inlade.mapping.path_segments import fitted
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import NodePart
from inlade.model.feeds import FAULT, LINE, ROW
from inlade.model.frozen import frozen
from inlade.targets.protocol import HANDLE, Target

_LATIN_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+|['\u2019]")


@frozen
class MissingNodes:
    """The table `name`, of one look-up's nodes. ROW numbers the nodes, as one `feed_row` may need several."""

    workspace: Workspace
    binding: Binding
    lookup: Lookup
    tree: Tree
    name: str

    def gather(self, steps: str, values: Mapping[str, Value]) -> None:
        """Create the table, of the missing nodes on each path whose end is in the table `wanted`."""
        lookup, tree, table = self.lookup, self.tree, self.lookup.parent
        cells = {name: value.slot for name, value in values.items()}
        for name in lookup.on_create.keys() - {part.column.name for part in lookup.by}:
            if self._reads_feed(values[name]):  # such a value describes the node that the row names
                cells[name] = f"if(is_last, {cells[name]}, {KEEP_SQL})"
        cells |= dict.fromkeys(tree.fill, literal(None))
        cells |= {tree.name.name: "names[-1]", tree.parent.name: "above"}
        path = path_column(lookup)
        whole = f"list_aggregate(names, 'string_agg', {literal(tree.rule.separator)})"
        self.workspace.create(
            self.name,
            f"""
            with needing as (
                select distinct on ({path}) * from live where {lookup.slot} in (from wanted)
                order by {path}, {ROW}
            ), nodes as (
                select distinct on (node) * from needing join {steps} on path = {path} where is_new
                order by node, is_last desc, {ROW}
            )
            select node as stand_in, row_number() over (order by nodes.{ROW}, depth) as {ROW},
                   nodes.{ROW} as feed_row, {LINE}, depth, is_last, names,
                   {literal(f"{table.name} '")} || {whole} || '''' as label,
                   '{Action.INSERT}' as {ACTION}, null::bigint as {HANDLE},
                   {", ".join(f"{cell} as {new(table, name)}" for name, cell in cells.items())}
            from nodes
            """,
        )

    def fill(self, target: Target) -> list[tuple[str, str, str]]:
        """Set the values that differ from node to node: those of `fill`, and expressions such as uuid().

        Returns the stand-in, label and reason of each node for which one does not fit.
        """
        table, tree = self.lookup.parent, self.tree
        drawn = {
            name: value
            for name, value in self.lookup.on_create.items()
            if isinstance(value, Input) and value.rule.sql and not self._reads_feed(value)
        }
        if not (tree.fill or drawn):
            return []
        definition = replace(self.binding.definition, where=None, checks={})
        casting = replace(CastPlan.of(self.binding), inputs=tuple(drawn.values()))
        mapper = Mapper(definition, casting, pa.schema([]))
        unfit = []
        for batch in self.workspace.batches(f"select {ROW}, {LINE}, names, stand_in, label from {self.name}"):
            nodes = {node[ROW]: (node["stand_in"], node["label"]) for node in batch.to_pylist()}
            paths = batch["names"].to_pylist()
            origins = batch.append_column(FAULT, pa.nulls(len(batch), pa.string()))
            mapped = mapper.map(origins.to_batches()[0])
            assert mapped.rows is not None
            cells = {new(table, name): mapped.rows[value.slot] for name, value in drawn.items()}
            for reject in (reject for rejects in mapped.rejects for reject in rejects.to_pylist()):
                unfit.append((*nodes[reject[ROW]], f"{reject['label']}: {reject['reason']}"))
            for name, part in tree.fill.items():
                texts = pa.array([_text(part, names, tree.rule.separator) for names in paths], pa.string())
                cells[new(table, name)], reasons = fitted(
                    target, table, table.column(name), texts, Spelling()
                )
                for node, reason in zip(nodes.values(), reasons, strict=True):
                    if reason:
                        unfit.append((*node, f"{name}: {reason}"))
            changed = ", ".join(f"{cell} = batch.{cell}" for cell in cells)
            self.workspace.using(
                pa.table({ROW: batch[ROW]} | cells),
                f"update {self.name} set {changed} from batch where batch.{ROW} = {self.name}.{ROW}",
            )
        return unfit

    def levels(self) -> Iterator[str]:
        """Yield a table of each level's nodes, from the top. Each is a change set, so undo goes upward."""
        for (depth,) in self.workspace.run(f"select distinct depth from {self.name} order by depth"):
            level = f"select * replace (feed_row as {ROW}) from {self.name} where depth = {depth}"
            self.workspace.create("level_of_nodes", level)
            yield "level_of_nodes"

    def drop_unusable(self, failed: dict[str, str]) -> None:
        """Fail the nodes below a failed one, and leave out the ancestors that only those needed."""
        if not failed:
            return
        above = new(self.lookup.parent, self.tree.parent.name)
        nodes = self.workspace.run(f"select stand_in, {above}, is_last from {self.name} order by depth")
        for node, parent, _ in nodes:
            if parent in failed:
                failed[node] = failed[parent]
        needed: set[str] = set()
        for node, parent, is_last in reversed(nodes):
            if node not in failed and (is_last or node in needed):
                needed |= {node, parent}
        unusable = pa.array([node for node, _, _ in nodes if node not in needed], pa.string())
        self.workspace.using(
            pa.table({"node": unusable}), f"delete from {self.name} where stand_in in (from batch)"
        )

    def _reads_feed(self, value: Value) -> bool:
        rules = [inner.rule for inner in walk(value) if isinstance(inner, Input)]
        headers = self.binding.layout.columns
        return any(
            rule.source is not None or (rule.sql and referenced_columns(rule.sql, headers)) for rule in rules
        )


def _text(part: NodePart, names: list[str], separator: str) -> str | None:
    if part is NodePart.DEPTH:
        return str(len(names))
    text = separator.join(names) if part in (NodePart.PATH, NodePart.PATH_SLUG) else names[-1]
    return _slug(text) if part in (NodePart.SLUG, NodePart.PATH_SLUG) else text


def _slug(text: str) -> str | None:
    """Turn `Men's Café Wear` into `mens-cafe-wear`. Letters of other scripts stay."""
    plain = unicodedata.normalize(
        "NFC", _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    )
    words = "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in plain)
    return "-".join(words.split()) or None
