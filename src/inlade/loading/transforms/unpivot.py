"""Makes a row of each filled cell in some columns, and puts a rejected one back under its header."""

from dataclasses import replace
from functools import reduce
from operator import or_

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.concatenation import common_field, converted
from inlade.loading.transforms.expansion import Expansion, are_empty, expanded, in_owner_order, with_field
from inlade.mapping.casts import as_text
from inlade.mapping.headers import find_header
from inlade.mapping.mapper import clean_cells, is_text, lacks_field
from inlade.mapping.names import loose, matches
from inlade.mapping.unpivoted_amounts import HEADER
from inlade.model import feeds
from inlade.model.arrays import strings
from inlade.model.definitions import ImportDefinition, Unpivot
from inlade.model.feeds import ABSENT, CELLS, EMPTY_CONTAINERS, CellTypes, Layout, ReadOptions, ancestors

_ANY_TEXT = CellTypes.TEXT | CellTypes.GROUPED


def found_headers(rule: Unpivot, layout: Layout) -> dict[str, str]:
    """Return those of the rule's headers that the feed has, each with what `name` holds for it."""
    found: dict[str, str] = {}
    for header, name in rule.columns:
        if matches(header, layout.columns):
            if (column := find_header(header, layout)) in found:
                raise UsageError(f"`unpivot` names the header {column!r} twice.")
            found[column] = name
    return found


def require_headers(rule: Unpivot, layout: Layout) -> None:
    """Raise if the feed has lost a column, as its stored rows would be pruned or go stale."""
    may_lack_some = layout.is_sparse or layout.is_rejects_file
    if layout.columns and not (may_lack_some and found_headers(rule, layout)):
        for header, _ in rule.columns:
            find_header(header, layout)


def unpivoted_layout(rule: Unpivot, layout: Layout) -> Layout:
    if not layout.columns:
        return layout
    found = found_headers(rule, layout)
    kept = {
        name: sent for name, sent in zip(layout.columns, layout.headers, strict=False) if name not in found
    }
    for option, name in (("name", rule.name), ("value", rule.value)):
        if loose(name) in map(loose, kept):
            raise UsageError(f"The feed has a header {name!r} already. Give `unpivot` another `{option}`.")
    held = tuple((name, flags) for name, flags in layout.held if name in kept)
    if layout.held:
        of_values = reduce(or_, map(layout.cell_types, found), CellTypes(0))
        held += ((rule.name, _ANY_TEXT.value), (rule.value, of_values.value))
    new = (rule.name, rule.value)
    key = (*layout.key, rule.name) if layout.key and set(layout.key) <= set(kept) else ()
    return replace(layout, columns=(*kept, *new), headers=(*kept.values(), *new), held=held, key=key)


def unpivoted(sent: StagedVersion, definition: ImportDefinition, lake: Lake) -> StagedVersion:
    """A record with no value stays as one skipped row, so that pruning learns that it has no rows.

    A field that a record lacks leaves the stored row as it is, so for pruning it gives a skipped row too.
    """
    rule, read = definition.unpivot, definition.read
    assert rule is not None
    found = found_headers(rule, sent.layout)
    field, layout = _value_field(sent, list(found), unpivoted_layout(rule, sent.layout), rule.value)
    spares = bool(definition.prune) and not sent.layout.is_rejects_file
    names = found | {header: name for header, name in rule.columns if spares and name not in found.values()}

    def expand(batch: pa.RecordBatch) -> Expansion:
        places, is_sound = pa.arange(0, len(batch)), batch[CELLS].is_null()
        owners, values, numbers = [places[:0]], [pa.nulls(0, field.type)], [places[:0]]
        for number, header in enumerate(names):
            cells, wanted = pa.nulls(len(batch), field.type), pa.repeat(False, len(batch))
            if header in found:
                wanted = _have_values(batch[header], sent.layout, read)
                cells = converted(batch[header], field.type).take(pc.if_else(wanted, places, None))
            if spares:
                wanted = pc.or_(wanted, _lack(batch, header, sent.layout))
            wanted = pc.and_(wanted, is_sound)
            owners.append(places.filter(wanted))
            values.append(cells.filter(wanted))
            numbers.append(pa.repeat(pa.scalar(number, pa.int64()), wanted.true_count))
        rows, sources = in_owner_order(pa.concat_arrays(owners), len(batch))
        cells, columns = (pa.concat_arrays(parts).take(sources) for parts in (values, numbers))
        new = {rule.name: strings(list(names.values())).take(columns), rule.value: cells}
        if reused := [name for name in new if name in found]:
            absent, everywhere = batch[ABSENT], pa.repeat(True, len(batch))
            new[ABSENT] = reduce(
                lambda lists, name: with_field(lists, name, everywhere), reused, absent
            ).take(rows)
        return Expansion(rows, cells.is_null(), new | {HEADER: strings(list(names)).take(columns)})

    return expanded(sent, layout, expand, lake, {rule.value: field.metadata})


def widened(rows: pa.RecordBatch, rule: Unpivot, layout: Layout) -> pa.RecordBatch:
    """Put each row's value under its own header of `layout`, and leave the other listed columns empty."""
    values, places = rows[rule.value], pa.arange(0, len(rows))
    rows = rows.drop_columns([rule.name, rule.value])
    for header in found_headers(rule, layout):
        cells = values.take(pc.if_else(pc.equal(rows[HEADER], header), places, None))
        rows = rows.append_column(header, cells)
    return rows


def _value_field(
    sent: StagedVersion, headers: list[str], layout: Layout, value: str
) -> tuple[pa.Field, Layout]:
    """Choose a type that holds all the columns' values. Numbers beside text are noted as a workbook's are."""
    fields = [sent.schema.field(header) for header in headers]
    if not fields:
        return pa.field(value, pa.string()), layout
    field = common_field([(sent, field) for field in fields])
    if feeds.DECIMAL_MARK not in (field.metadata or {}):
        return field, layout
    texts = [
        own.name for own in fields if is_text(own.type) and feeds.DECIMAL_MARK not in (own.metadata or {})
    ]
    held = CellTypes.NUMBER
    for batch in sent.batches(texts) if texts else ():
        for cells in (as_text(batch[name]) for name in texts if batch[name].null_count < len(batch)):
            held |= CellTypes.TEXT
            if pc.match_substring_regex(cells, feeds.LOOKS_GROUPED.pattern.replace(r"\Z", "$")).true_count:
                held |= CellTypes.GROUPED
    if held is CellTypes.NUMBER:
        return field, layout
    types = dict(layout.held) or dict.fromkeys(layout.columns, _ANY_TEXT.value)
    return field.remove_metadata(), replace(layout, held=tuple((types | {value: held.value}).items()))


def _have_values(cells: pa.Array, layout: Layout, read: ReadOptions) -> pa.Array:
    return pc.and_not(clean_cells(cells, layout, read)[0].is_valid(), are_empty(cells, layout, read))


def _lack(batch: pa.RecordBatch, header: str, layout: Layout) -> pa.Array:
    """Return a mask of the records that say nothing of a field. An empty value for its object does."""
    is_known = header in layout.columns
    lacking = lacks_field(batch[ABSENT], header) if is_known else pa.repeat(True, len(batch))
    for parent in (path for path in ancestors(header) if path in layout.columns and not layout.textual):
        is_empty = pc.is_in(as_text(batch[parent]).fill_null(""), strings(EMPTY_CONTAINERS))
        lacking = pc.and_not(lacking, pc.and_not(is_empty, lacks_field(batch[ABSENT], parent)))
    return lacking
