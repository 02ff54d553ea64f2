"""Lets people correct a run's rejects in the console: what to correct, and a preview of the result."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from inlade.errors import InladeError, NotFoundError, UsageError
from inlade.mapping.binding import Input
from inlade.mapping.names import Catalog
from inlade.mapping.workspace import Workspace, storage_errors
from inlade.model.definitions import ImportDefinition, Mend, Mode
from inlade.model.file_names import rejects_name, sent_name
from inlade.model.plans import Request
from inlade.model.results import ImportResult, RunResult
from inlade.runs.open_rejects import save_rejects_file
from inlade.tools.export.headers import layout_of
from inlade.web.accounts.roles import Actor
from inlade.web.services.context import ConsoleContext
from inlade.web.services.rejects import RejectPage, rejects_file, rejects_of
from inlade.web.services.uploads import folders, steps
from inlade.web.services.uploads.expected import level_bindings
from inlade.workers.resume import loaded_since

_ROWS_SURVEYED = 5000
_MOST_VALUES, _MOST_NEAREST, _MOST_MENDS = 30, 5, 5000
_MEMORY = 256 << 20


@dataclass(frozen=True)
class BadValue:
    """A value that is at fault in several rows, or a code that its table lacks."""

    header: str
    value: str
    reason: str
    rows: int  # among the first 5,000 rejects
    nearest: list[str]  # the codes that exist and are most like it


@dataclass(frozen=True)
class MendAdvice:
    values: list[BadValue]  # the commonest first
    loaded_since: int | None  # a later run of the import, whose values the mended rows may replace


def _is_open_upload(console: ConsoleContext, run: RunResult) -> bool:
    upload = steps.upload_of(console, run, next(iter(console.history.details(run.run)), {}))
    return bool(upload and upload.can_preview_again)


def obstacle_to_mending(console: ConsoleContext, run: RunResult, result: ImportResult) -> str | None:
    entry = console.project.imports.get(result.part_of or result.name)
    if _is_open_upload(console, run):
        return None
    obstacles = {
        "it has not ended": not run.status.has_ended,
        "it loaded no file of one of the project's imports": not entry
        or entry.impex
        or console.history.run_info(run.run).kind not in ("plan", "run"),
        "it was a dry run": run.dry_run,
        "it used another database": run.start.alias,
        "its import replaces the whole table": entry and entry.definition.mode is Mode.REPLACE,
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _mendable(console: ConsoleContext, number: int, position: int) -> tuple[ImportResult, Path]:
    result, path = rejects_file(console, number, position)
    if obstacle := obstacle_to_mending(console, console.history.run(number), result):
        raise UsageError(f"The rejects of run {number} cannot be mended here, as {obstacle}.")
    return result, path


def advice_for(console: ConsoleContext, number: int, position: int) -> MendAdvice:
    result, _ = _mendable(console, number, position)
    entry = steps.import_for_upload(console, result.name)
    listing = rejects_of(console, number, position, None, 0, _ROWS_SURVEYED)
    values: list[BadValue] = _bad_values(listing, {})
    with suppress(InladeError), console.reading(console.project.connection(entry.connection)) as catalog:
        codes = _code_inputs(entry.definition, listing.headers, catalog)
        values = _with_nearest(console, _bad_values(listing, codes), codes, catalog)
    later = (
        None if console.history.run(number).dry_run else loaded_since(console.history, number, {result.name})
    )
    return MendAdvice(values, later[0] if later else None)


def _code_inputs(definition: ImportDefinition, headers: list[str], catalog: Catalog) -> dict[str, Input]:
    """Return the headers whose cells are each looked up by themselves."""
    return {
        f"{prefix}{part.value.rule.source}": part.value
        for prefix, binding in level_bindings(definition, layout_of(headers), catalog)
        for lookup in binding.lookups
        for part in lookup.by
        if isinstance(part.value, Input) and part.value.label == lookup.label and not lookup.tree
    }


def _bad_values(listing: RejectPage, codes: dict[str, Input]) -> list[BadValue]:
    counts: Counter[tuple[str, str]] = Counter()
    reasons: dict[tuple[str, str], str] = {}
    for reject in listing.rejects:
        if (place := listing.place_at_fault(reject)) is not None and (value := reject.cells[place].strip()):
            counts[found := (listing.headers[place].strip(), value)] += 1
            reasons.setdefault(found, reject.reason.removesuffix(f": {value}"))
    notable = ((found, rows) for found, rows in counts.most_common() if rows > 1 or found[0] in codes)
    return [BadValue(*found, reasons[found], rows, []) for found, rows in notable][:_MOST_VALUES]


def _with_nearest(
    console: ConsoleContext, values: list[BadValue], codes: dict[str, Input], catalog: Catalog
) -> list[BadValue]:
    query = f"""
        select code from (select distinct code from codes where code is not null)
        order by damerau_levenshtein(lower(code[:200]), lower($1[:200])),
                 jaro_winkler_similarity(lower(code), lower($1)) desc, code
        limit {_MOST_NEAREST}
    """
    nearest: dict[tuple[str, str], list[str]] = {}
    with (
        TemporaryDirectory(dir=console.work) as folder,
        closing(Workspace(Path(folder, "spill"), _MEMORY)) as workspace,
    ):
        for header in codes.keys() & {bad.header for bad in values}:
            table, name = codes[header].table, codes[header].column.name
            batches = catalog.target.fetch(table, [name])
            workspace.load("codes", (batch.select([name]).rename_columns(["code"]) for batch in batches))
            for bad in (bad for bad in values if bad.header == header):
                nearest[header, bad.value] = [code for (code,) in workspace.run(query, [bad.value])]
    return [replace(bad, nearest=nearest.get((bad.header, bad.value), [])) for bad in values]


def mend(console: ConsoleContext, actor: Actor, number: int, position: int, mends: Sequence[Mend]) -> int:
    """Preview an upload again with these mends or, for a run that has loaded, its rejects as a new upload."""
    result, path = _mendable(console, number, position)
    listing = rejects_of(console, number, position, None, 0, 1)
    known = {header.strip() for header in listing.headers}
    if unknown := next((change.header for change in mends if change.header.strip() not in known), None):
        raise UsageError(f"The rejects have no column {unknown!r}.")
    if _is_open_upload(console, console.history.run(number)):
        draft, is_new = steps.open_draft(console, number), False
    else:
        draft, is_new = replace(_rejects_draft(console, result.name, path, listing), mends_run=number), True
    placed = [_placed(change, None if is_new else draft.file.name) for change in mends]
    try:
        if len(draft.mends) + len(placed) > _MOST_MENDS:
            raise UsageError(
                f"An upload takes up to {_MOST_MENDS:,} mends. Download the rejects, and mend those."
            )
        preview = steps.preview(console, actor, replace(draft, mends=[*draft.mends, *placed]))
    except BaseException:
        if is_new:
            folders.remove(draft)
        raise
    subjects = (f"{result.name}, {describe_mend(change)}" for change in placed)
    console.record_each(actor, "mend", subjects, preview)
    return preview


def preview_open_rejects(console: ConsoleContext, actor: Actor, name: str) -> int:
    """Preview an incremental import's open rejects as an upload, whose own rejects can then be mended."""
    steps.import_for_upload(console, name)
    with TemporaryDirectory(dir=console.work) as folder:
        if not save_rejects_file(console.project, name, None, path := Path(folder, "rejects.csv")):
            raise NotFoundError(f"{name} has no open rejects.")
        return steps.preview(console, actor, _rejects_draft(console, name, path, None))


def describe_mend(change: Mend) -> str:
    place = (
        "all rows"
        if change.line is None
        else f"{change.file or 'line '}{':' * bool(change.file)}{change.line}"
    )
    return f"{place}: {change.header} from {change.old!r} to {change.new!r}"


def _rejects_draft(
    console: ConsoleContext, name: str, path: Path, listing: RejectPage | None
) -> folders.Draft:
    """The file is named after that of its rows, as the import may take a value from the name."""
    first = PurePosixPath(listing.rejects[0].file).name if listing and listing.rejects else "open"
    file_name = rejects_name(sent_name(re.sub(r"\[.*", "", first), name) or "feed", name)
    with storage_errors(), path.open("rb") as content:
        return folders.new_draft(console.work, Request((name,)), file_name, content)


def _placed(change: Mend, uploaded: str | None) -> Mend:
    """A line is of the uploaded file itself, or of the one that a rejects file's row was first sent in."""
    name = PurePosixPath(change.file).name if change.file and change.line is not None else None
    return replace(change, file=None if name and uploaded and name.startswith(uploaded) else name)
