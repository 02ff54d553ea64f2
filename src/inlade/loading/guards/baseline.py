"""The baseline, which an import keeps of its last load, and the facts about the new load."""

import hashlib
from collections.abc import Mapping
from dataclasses import field, replace

from inlade.mapping.names import listed
from inlade.model.definitions import Mode
from inlade.model.file_names import newest_of_each_series, stamp_of
from inlade.model.frozen import frozen

UPLOAD = "upload"  # the `selection` of a file that was uploaded in the console

_MOST_FILES = 500
_NAME_DIGITS = 8
_CONTENT_DIGITS = 10
_MOST_SERIES = 200
_MOST_APPENDED = 1000


@frozen
class Baseline:
    """What an import remembers of its last load. The fields are stored in the ledger."""

    run: int = field(default=0, compare=False)
    feed: str = ""  # its name in the lake
    selection: str = ""  # a digest of what the project says about the feed's columns, such as its query
    mapping: str = ""  # a digest of the mapping, as of the last load of all rows
    filled: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each column, with its headers
    unused: tuple[str, ...] = ()  # the headers that filled nothing
    late: tuple[str, ...] = ()  # the columns that only increments have filled
    read: int = 0
    rejected: int = 0
    left: int | None = None  # rows in the table; counted only for the guard `emptied`
    last_file: str | None = None
    newest_files: tuple[str, ...] = ()  # of each series of names
    arrived: tuple[str, ...] = ()  # the fingerprint of each file of a hot folder, oldest first
    key: tuple[str, ...] = ()  # see `replacing_key`
    currencies: Mapping[str, str] = field(default_factory=dict)  # by header, the last one that it had
    # For an append:
    appended: tuple[str, ...] = ()  # digests of the rows of each file, oldest first
    content: tuple[int, str] | None = None  # the number and the digest of all rows of the load

    def without_files(self, before: "Baseline | None", after: "Baseline") -> "Baseline":
        """Forget the files of an undone load, where later loads have followed it."""
        known = {*before.appended, *before.arrived} if before else set()
        undone = {*after.appended, *after.arrived} - known
        return replace(
            self,
            appended=tuple(digest for digest in self.appended if digest not in undone),
            arrived=tuple(mark for mark in self.arrived if mark not in undone),
        )


@frozen
class Columns:
    """How a feed with fixed columns fills the table."""

    headers: tuple[str, ...]
    unused: tuple[str, ...]
    filled: Mapping[str, tuple[str, ...]]  # each column, with its headers; none for a constant
    writable: frozenset[str]  # the table's columns, but for those that the mapping leaves out
    late: tuple[str, ...] = ()  # the columns that the oldest of the delivered versions lacks


@frozen
class AppendedFile:
    name: str
    rows: int
    digest: str
    is_trimmed: bool  # its name has been appended before, so only its new rows are delivered


@frozen(kw_only=True)
class GuardSettings:
    """What the guards must know about how a load was started."""

    accepted: tuple[str, ...] = ()  # names of guards, and ids of trips
    goes_on: bool = False  # a trip does not stop the load, so that a preview shows all trips and changes
    is_own_feed: bool = False  # only the import's own feed is compared with the baseline, and updates it
    is_incremental: bool = False
    skips_rows: bool = False  # those that the feed has not changed, so it cannot bring them back
    is_of_files: bool = False
    feed: str = ""
    selection: str = ""
    mapping: str = ""
    patterns: tuple[str, ...] = ()  # the patterns that may find a {sequence} in the files' names
    later_files: tuple[str, ...] = ()  # the files that the same run loads after this one
    is_arrival: bool = False  # the feed is a hot folder's file
    grown_from: int | None = None  # the run that took that file before it had grown
    name_depth: int = 1  # how many parts, at the end of a file's path, tell it from the feed's other files


@frozen
class NewLoad(GuardSettings):
    """The facts about a load that have been measured so far. A fact left at its default trips no guard."""

    table: str
    mode: Mode
    run: int = 0
    is_whole: bool = False  # the feed has all rows, and is not an increment
    is_rejects_file: bool = False
    is_chosen: bool = False  # by --version, --since or --until
    has_newer: bool = False
    has_max_rejects: bool = False
    columns: Columns | None = None
    key: tuple[str, ...] | None = None
    files: tuple[str, ...] = ()  # in the order of loading
    fingerprint: str = ""  # of a hot folder's file; see `file_fingerprint`
    stored: int | None = None  # rows in the table before the load
    left: int | None = None  # rows in the table after the load
    read: int = 0
    rejected: int = 0
    cleared: Mapping[str, int] = field(default_factory=dict)  # each empty header, with the values it clears
    currencies: Mapping[str, str] = field(default_factory=dict)  # by header, as found in the cells
    stated_currencies: Mapping[str, str] = field(default_factory=dict)
    went_back: str | None = None  # the evidence that the source was restored to an earlier state
    failed_extract: str | None = None  # a sentence on the source's latest extract, if that failed
    # For an append:
    appended: tuple[AppendedFile, ...] = ()
    content: tuple[int, str] | None = None
    starts_with_last_load: bool = False
    starts_again: bool = False  # from a version that the position has passed
    former: tuple[str, Baseline] | None = None  # an append to this table that has left the project


def is_replay(baseline: Baseline, load: NewLoad) -> bool:
    """Whether the run goes on to load the file that was loaded last, as it may with `pick: each`."""
    return baseline.last_file in load.later_files


def is_repeat(baseline: Baseline, load: NewLoad) -> bool:
    """Whether a hot folder's file has been loaded, and would now double rows or bring back old values."""
    if load.fingerprint not in baseline.arrived or load.stored == 0:
        return False
    if load.mode is Mode.APPEND:
        return True
    if stamp := stamp_of(load.files[0], load.patterns):
        newest = newest_of_each_series(baseline.newest_files, load.patterns).get(stamp.series)
        if newest:
            return stamp.rank < newest.rank
    return load.fingerprint != baseline.arrived[-1]


def next_baseline(baseline: Baseline | None, load: NewLoad) -> Baseline | None:
    updated = _after_load(baseline, load)
    if updated and load.fingerprint:
        return replace(
            updated, arrived=_with_fingerprint(updated.arrived if load.stored != 0 else (), load.fingerprint)
        )
    return updated


def _after_load(baseline: Baseline | None, load: NewLoad) -> Baseline | None:
    if not load.is_own_feed or load.is_rejects_file or (baseline and is_replay(baseline, load)):
        return baseline
    last = baseline or Baseline(mapping=load.mapping)
    known = load.former[1].appended if load.former else last.appended
    digests = [*(known if load.stored != 0 else ()), *(file.digest for file in load.appended)]
    updated = replace(
        last,
        run=load.run,
        read=load.read,
        rejected=load.rejected,
        left=load.left,
        last_file=load.files[-1] if load.files else last.last_file,
        newest_files=_newest_files(last, load),
        appended=tuple(dict.fromkeys(digests))[-_MOST_APPENDED:],
        content=load.content,
        key=last.key if load.key is None else load.key,
        currencies={**last.currencies, **load.currencies, **load.stated_currencies},
    )
    # An upload's extra columns must not be expected of the nightly feed.
    if load.selection == UPLOAD and baseline and baseline.selection != UPLOAD:
        return updated
    updated = replace(updated, feed=load.feed, mapping=load.mapping if load.is_whole else last.mapping)
    if load.columns is None:
        return (
            replace(updated, selection=load.selection, filled={}, unused=(), late=())
            if load.read
            else updated
        )
    return replace(
        updated,
        selection=load.selection,
        filled=load.columns.filled,
        unused=load.columns.unused,
        late=_late_columns(last, load, load.columns),
    )


def reload_warnings(baseline: Baseline, mapping: str) -> list[str]:
    """Return warnings if rows that an incremental import loaded earlier differ from what it loads now."""
    notes = []
    if baseline.mapping != mapping:
        notes.append(
            "The import has been edited since it last loaded all rows, so earlier rows are as they were. "
            "A staged or full load is due: run it with --load staged."
        )
    if baseline.late:
        notes.append(
            f"The rows that were loaded before the import came to fill {listed(baseline.late)} still lack "
            "those values. A full load is due: run it with --load full."
        )
    return notes


def _late_columns(last: Baseline, load: NewLoad, columns: Columns) -> tuple[str, ...]:
    if load.is_whole:
        return columns.late if load.is_incremental and not load.is_of_files else ()
    # A file's new column says nothing of the rows in older files, so no reload would fill it.
    is_gained = last.filled and not load.is_of_files
    return tuple(
        name
        for name, headers in columns.filled.items()
        if name in last.late or (is_gained and headers and name not in last.filled)
    )


def file_fingerprint(name: str, checksum: str) -> str:
    """Identify a hot folder's file by its name and its bytes. The text is short, as a baseline holds many."""
    return _digest(name)[:_NAME_DIGITS] + _digest(checksum)[:_CONTENT_DIGITS]


def _with_fingerprint(fingerprints: tuple[str, ...], new: str) -> tuple[str, ...]:
    """Only the latest content of a name counts, as a sender who always uses one name may go back to it."""
    others = (other for other in fingerprints if other[:_NAME_DIGITS] != new[:_NAME_DIGITS])
    return (*others, new)[-_MOST_FILES:]


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()


def _newest_files(last: Baseline, load: NewLoad) -> tuple[str, ...]:
    """An older whole feed that was accepted starts its series anew, as when a counter is reset."""
    newest = newest_of_each_series(last.newest_files, load.patterns)
    for series, stamp in newest_of_each_series(load.files, load.patterns).items():
        known = newest.pop(series, stamp)
        newest[series] = stamp if load.is_whole or stamp.rank >= known.rank else known
    return tuple(stamp.name for stamp in newest.values())[-_MOST_SERIES:]
