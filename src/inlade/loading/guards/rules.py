"""Decides which guards a load trips, as a pure function of the baseline and the load, and if they stop it."""

import hashlib
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from inlade.errors import GuardError
from inlade.loading.guards.baseline import UPLOAD, Baseline, NewLoad, is_replay
from inlade.loading.tally import Tally
from inlade.mapping.names import loose
from inlade.model.currencies import may_be_same
from inlade.model.definitions import Mode
from inlade.model.file_names import newest_of_each_series, stamp_of
from inlade.model.guards import Guard, Trip, describe_trips, unaccepted

FEW = 10  # rows or values; no guard that counts trips on so few
_MOST_NAMED = 5
_ONLY_NEW = "Make the import `incremental`, or give it only the new rows"

_Verdict = tuple[str, str] | None  # the finding and the remedy

_FIGURE = re.compile(r"(`[^`]*`)|[0-9][0-9,]*")  # a header, in backticks, keeps its digits


def find_trips(baseline: Baseline | None, load: NewLoad) -> list[Trip]:
    last = baseline or Baseline()
    return [Trip(guard, *verdict) for guard, rule in _RULES.items() if (verdict := rule(last, load))]


def _stale(last: Baseline, load: NewLoad) -> _Verdict:
    if not load.failed_extract or load.is_chosen:
        return None
    return (
        f"{load.failed_extract} The lake has only older rows.",
        "Extract the source again with `inlade ingest`",
    )


def _cursor(last: Baseline, load: NewLoad) -> _Verdict:
    if not load.went_back or load.mode is not Mode.APPEND:
        return None
    return (
        f"The source has gone back, as after a restore: {load.went_back}. So {load.table} holds rows that "
        "the source no longer has, and may lack some that it has.",
        "Empty the table and run with --load full",
    )


def _order(last: Baseline, load: NewLoad) -> _Verdict:
    is_harmless = load.has_newer or load.mode is Mode.APPEND
    if not _is_comparable(last, load) or load.is_chosen or is_harmless:
        return None
    if load.grown_from and last.run > load.grown_from:
        return (
            f"{load.files[0]} has grown since run {load.grown_from} took it, and run {last.run} has loaded "
            "later rows, so it may bring back old values.",
            "Have a new file sent",
        )
    newest = newest_of_each_series(last.newest_files, load.patterns)
    # A whole feed may hold old files, as long as it has the newest too.
    names = load.files
    if load.is_whole:
        newest_loaded = newest_of_each_series((*load.files, *load.later_files), load.patterns)
        names = tuple(stamp.name for stamp in newest_loaded.values())
    for stamp in filter(None, (stamp_of(name, load.patterns) for name in names)):
        if (known := newest.get(stamp.series)) and stamp.rank < known.rank:
            which = "comes before it" if known.name in load.files else "has been loaded"
            return (
                f"{stamp.name} is older than {known.name}, which {which}, so it would bring back old values. "
                "It may have been sent again.",
                "Load the newer file" if load.is_whole else "Remove it and run with --load full",
            )
        newest[stamp.series] = stamp
    return None


def _columns(last: Baseline, load: NewLoad) -> _Verdict:
    verdicts = list(filter(None, (_lost_columns(last, load), _changed_currencies(last, load))))
    return (" ".join(finding for finding, _ in verdicts), verdicts[0][1]) if verdicts else None


def _changed_currencies(last: Baseline, load: NewLoad) -> _Verdict:
    findings = [
        f"`{header}` is in {new}, but was in {old} in earlier loads."
        for header, new in load.currencies.items()
        if (old := last.currencies.get(header)) and not may_be_same(old, new)
    ]
    if not findings or not _is_comparable(last, load):
        return None
    return " ".join(findings), "State the column's `currency`, so that rows in another are rejects"


def _lost_columns(last: Baseline, load: NewLoad) -> _Verdict:
    columns = load.columns
    # Whoever edits a query, `select` or `exclude` means to change the columns.
    if columns is None or not _is_comparable(last, load) or load.selection not in (last.selection, UPLOAD):
        return None
    present = set(map(loose, columns.headers))
    lost = dict.fromkeys(
        header
        for name, headers in last.filled.items()
        if name in columns.writable and name not in columns.filled
        for header in headers
        if loose(header) not in present
    )
    if not lost:
        return None
    known = {
        *map(loose, last.unused),
        *(loose(header) for headers in last.filled.values() for header in headers),
    }
    new = [header for header in columns.unused if loose(header) not in known]
    was, is_ = ("was", "is") if len(lost) == 1 else ("were", "are")
    finding = f"{_named(lost)} {was} filled by run {last.run}, and {is_} not in this feed"
    if not new:
        return (
            f"{finding}. Stored rows would keep stale values, and new rows would get none.",
            "Have it sent again",
        )
    has = "a new header" if len(new) == 1 else "the new headers"
    return f"{finding}, which has {has} {_named(new)}.", "Map it" if len(new) == 1 else "Map them"


def _repeat(last: Baseline, load: NewLoad) -> _Verdict:
    if load.mode is not Mode.APPEND or load.is_rejects_file or load.stored == 0:
        return None
    twice = f"would be in {load.table} twice"
    if load.former:
        name, last = load.former
        if load.is_incremental and load.feed == last.feed:
            return (
                f"The import {name} appended this feed up to run {last.run}, and is no longer in the "
                f"project. This one starts from the beginning, so those rows {twice}.",
                f"If it is the same import, give it `renamed_from: {name}`",
            )
    if load.starts_again:
        return (
            f"This load reads rows again that earlier runs have appended, so they {twice}.",
            "Run it as an incremental load, or empty the table first",
        )
    known = dict.fromkeys(last.appended, "a file that was appended before")
    for file in load.appended:
        if file.digest in known and not file.is_trimmed:
            if not load.is_of_files:
                return f"The feed's {file.rows:,} rows were appended before, and {twice}.", _ONLY_NEW
            return (
                f"{file.name} has the same rows as {known[file.digest]}, so those {file.rows:,} {twice}.",
                "Remove the file" if load.is_incremental or len(load.files) < 2 else _ONLY_NEW,
            )
        known[file.digest] = file.name
    if load.starts_with_last_load and last.content:
        return (
            f"The feed starts with the {last.content[0]:,} rows that run {last.run} appended, "
            f"so they {twice}.",
            _ONLY_NEW,
        )
    return None


def _emptied(last: Baseline, load: NewLoad) -> _Verdict:
    brings_all = load.is_whole and not load.skips_rows
    if brings_all or not _is_comparable(last, load) or load.stored is None or last.left is None:
        return None
    if last.left <= FEW or load.stored * 2 >= last.left:
        return None
    feed = "a load of only what the feed has changed" if load.is_whole else "an increment"
    return (
        f"{load.table} has {load.stored:,} of the {last.left:,} rows that run {last.run} left. Someone may "
        f"have emptied it, and {feed} does not bring those rows back.",
        "Run with --load full",
    )


def _shrink(last: Baseline, load: NewLoad) -> _Verdict:
    if load.mode is not Mode.REPLACE or load.stored is None or load.left is None or load.stored <= FEW:
        return None
    if not load.left:
        return (
            f"The feed has no rows, and would replace the {load.stored:,} in {load.table}.",
            "Check its source",
        )
    if not load.is_of_files or load.left * 2 >= load.stored:
        return None
    return (
        f"The feed would leave {load.left:,} of the {load.stored:,} rows in {load.table}. "
        "It may have been cut short.",
        "Check that it is whole",
    )


def _rejects(last: Baseline, load: NewLoad) -> _Verdict:
    if load.has_max_rejects or load.is_rejects_file:
        return None
    if load.rejected <= FEW or load.rejected * 2 <= load.read:
        return None
    return (
        f"{load.rejected:,} of {load.read:,} rows were rejected, so the feed's format may have changed, or a "
        "table that it refers to may be empty.",
        "See the rejects file for the reasons, and mend the cause",
    )


def _cleared(last: Baseline, load: NewLoad) -> _Verdict:
    cleared = {header: count for header, count in load.cleared.items() if count > FEW}
    if not cleared or not load.is_whole or load.is_rejects_file:
        return None
    return (
        f"{_named(cleared)} {'is' if len(cleared) == 1 else 'are'} empty in all {load.read:,} rows, "
        f"which would clear {sum(cleared.values()):,} stored values. The sender's export may have failed.",
        "Have it sent again",
    )


def _is_comparable(last: Baseline, load: NewLoad) -> bool:
    """Whether the load is one that may be compared with the baseline."""
    return load.is_own_feed and not load.is_rejects_file and not is_replay(last, load)


def _named(names: Collection[str]) -> str:
    shown = [f"`{name}`" for name in list(names)[:_MOST_NAMED]]
    shown += [f"{len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


# The first that trips names the result, so causes come before their effects.
_RULES: dict[Guard, Callable[[Baseline, NewLoad], _Verdict]] = {
    Guard.STALE: _stale,
    Guard.CURSOR: _cursor,
    Guard.ORDER: _order,
    Guard.COLUMNS: _columns,
    Guard.REPEAT: _repeat,
    Guard.EMPTIED: _emptied,
    Guard.SHRINK: _shrink,
    Guard.REJECTS: _rejects,
    Guard.CLEARED: _cleared,
}


def record_trips(
    tally: Tally,
    trips: Sequence[Trip],
    off: Collection[Guard],
    accepted: Collection[str],
    files_digest: Callable[[], str] = str,
) -> None:
    """Give the trips their ids, and record them in the tally. `accepted` has guards' names and trips' ids."""
    judged = []
    for trip in (trip for trip in trips if trip.guard not in off):
        # The figures are left out, as they grow during a load, and a database is read anew by each.
        seen = repr((tally.name, _FIGURE.sub(r"\1", trip.finding), files_digest()))
        trip_id = f"{trip.guard}-{hashlib.sha256(seen.encode()).hexdigest()[:16]}"
        judged.append(replace(trip, id=trip_id, is_accepted=trip.guard in accepted or trip_id in accepted))
    tally.note_trips(judged)


def enforce(tally: Tally) -> None:
    """Raise `GuardError` if the tally has a trip that was not accepted."""
    if blocking := unaccepted(tally.trips):
        raise GuardError(describe_trips(tally.trips), blocking[0].guard)
