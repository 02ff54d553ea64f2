"""Stores and rewinds an import's state: its baseline, its position, and what it has pruned and delivered."""

import base64
import hashlib
import json
import re
import zlib
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID, uuid5

from inlade.changes.change_set import CHECKSUM, Origin, matches_checksum, with_checksum
from inlade.errors import DamagedFileError, StorageError
from inlade.formats.atomic_files import atomic_write
from inlade.lake.run_files import RunFiles
from inlade.lake.versions import Lake
from inlade.loading.context import Database
from inlade.loading.guards.baseline import Baseline
from inlade.loading.incremental.delivered_rows import DeliveredRecord, reverted_delivery
from inlade.loading.incremental.pruned_rows import PrunedRecord, reverted_record
from inlade.loading.rejects.open_list import reverted_list
from inlade.loading.state_versions import Position, StateStore, VersionName
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import ImportDefinition
from inlade.model.serialization import from_stored
from inlade.model.tables import Table, TableName
from inlade.targets.protocol import Marker

FORMAT = 2
_NAMESPACE = UUID("6f1d1f0c-3c0b-4a55-9d0e-0b6a4c1e7a21")
_MOVES = "positions"
_MOVE_KEYS = {"origin", "name", "table", "before", "after", "appends"}
_LONGEST_PLAIN = 60_000  # characters; MySQL's `text` takes 65,535 bytes


@dataclass(frozen=True)
class ImportState:
    position: Position | None = None
    baseline: Baseline | None = None
    pruned: PrunedRecord | None = None
    delivered: DeliveredRecord | None = None

    @property
    def versions(self) -> list[VersionName | None]:
        """Those in the lake that hold a part of this state."""
        position, pruned = self.position, self.pruned or PrunedRecord()
        delivered = [self.delivered.base, self.delivered.changes] if self.delivered else [None, None]
        return [position.waiting if position else None, pruned.base, pruned.changes, *delivered]


@dataclass(frozen=True)
class StateChange:
    """What a run did to an import's state, kept for its undo."""

    origin: Origin
    name: str
    table: TableName
    before: ImportState
    after: ImportState
    appends: bool

    @classmethod
    def all_in(cls, run_folder: Path) -> list["StateChange"]:
        with storage_errors():
            return [_read_move(path) for path in sorted(run_folder.glob(f"**/{_MOVES}/*.json"))]


@dataclass(frozen=True)
class StateRecord:
    """Stores the state as a row of the ledger, so that it commits with the rows, or else as a file."""

    run_files: RunFiles
    database: Database
    name: str
    table: TableName
    address: str | None = None  # the one that the import uses, if the database was reached by another

    def read(self) -> ImportState:
        return _state_in(self._latest()[1])

    def move(self, transaction: Transaction, state: ImportState, appends: bool) -> None:
        """Store a new state, and note the change for an undo. The table must be locked."""
        run, origin = transaction.run, transaction.marked(self.table)
        serial, before = self._latest()
        move = StateChange(origin, self.name, self.table, _state_in(before), state, appends)
        _save(run.folder / _MOVES / f"{run.serial('position'):06}.json", asdict(move))
        self._write(transaction, serial + 1, asdict(state))

    def appenders(self) -> list[str]:
        """Return the imports that have appended to the table, so that a renamed one can be noticed."""
        return list(replace(self, name="")._latest()[1].get("appenders", ()))

    def note_appender(self, transaction: Transaction) -> None:
        """Add this import to the table's appenders. The table must be locked.

        No undo takes this back, as a name without a state does no harm.
        """
        serial, stored = (shared := replace(self, name=""))._latest()
        if self.name not in (names := stored.get("appenders", [])):
            shared._write(transaction, serial + 1, {"position": None, "appenders": [*names, self.name]})

    def _write(self, transaction: Transaction, serial: int, content: dict[str, Any]) -> None:
        if ledger := transaction.marked(self.table).ledger:
            head = {"format": FORMAT, "run": transaction.run.uuid}
            if len(text := json.dumps({**head, **content})) > _LONGEST_PLAIN:
                packed = base64.b64encode(zlib.compress(text.encode())).decode()
                text = json.dumps({**head, "packed": packed})
            transaction.target.mark(ledger, Marker(series_of(self.table), self.name, serial), text)
        else:
            unsaved = self.database.unsaved[self._file()] = content | {"serial": serial}
            transaction.on_commit.append(partial(self._save_file, unsaved))

    def _save_file(self, content: dict[str, Any]) -> None:
        _save(self._file(), content)
        self.run_files.push(self._file())

    def _latest(self) -> tuple[int, dict[str, Any]]:
        """Return the newest serial and state of the ledger and the file, as the ledger can be turned off."""
        ledger, file = self.database.connection.ledger, self._file()
        candidates: list[tuple[int, dict[str, Any]]] = [(0, {"position": None})]
        if ledger and (row := self.database.target.last_watermark(ledger, series_of(self.table), self.name)):
            candidates.append((row[0], _parsed(row[1], ledger)))
        if unsaved := self.database.unsaved.get(file):
            candidates.append((unsaved["serial"], unsaved))
        with storage_errors():
            if (content := self.run_files.read(file)) is not None:
                stored = _parsed(content, self.run_files.address_of(file))
                candidates.append((stored["serial"], stored))
        return max(candidates, key=lambda candidate: candidate[0])

    def _file(self) -> Path:
        address = self.address or self.database.target.address
        identity = json.dumps([address, series_of(self.table), self.name])
        return self.run_files.position_file(f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json")


def series_of(table: TableName) -> str:
    """Return the value of the ledger's `run` column in the rows that hold this table's positions."""
    return str(uuid5(_NAMESPACE, str(table)))


def writer_of(watermark: str) -> str | None:
    """Return the UUID of the run that wrote a position, from the start of its text. Format 1 has none."""
    match = re.match(r'{"format": \d+, "run": "([^"]+)"', watermark)
    return match[1] if match else None


def state_of(
    run_files: RunFiles, database: Database, definition: ImportDefinition, table: Table | None
) -> ImportState:
    """Read an import's state. A table that is yet to be created has none, even if its name was used."""
    names = filter(None, (definition.name, definition.renamed_from))
    states = (StateRecord(run_files, database, name, table.name).read() for name in names if table)
    return next((state for state in states if state != ImportState()), ImportState())


def rewind_state(transaction: Transaction, move: StateChange, lake: Lake, tally: Tally) -> None:
    """Rewind the state, so that the next run applies again what is being undone."""
    record = StateRecord(
        transaction.run.run_files, transaction.database, move.name, move.table, move.origin.address
    )
    if table := transaction.database.catalog.get(move.table):
        transaction.lock(table)
    current, before, after = record.read(), move.before, move.after
    is_further = current.position is not None and (
        before.position is None or before.position.applied.number < current.position.applied.number
    )
    is_latest = _applied(current) == _applied(after)
    # The later runs' rows would be appended a second time.
    is_held_back = not is_latest and is_further and move.appends
    if _applied(before) != _applied(after) and (is_latest or is_further) and not is_held_back:
        state = before
    elif is_latest and _is_of_one_load(current.baseline, after.baseline):
        state = replace(current, baseline=before.baseline)
    elif current.baseline and after.baseline:
        state = replace(current, baseline=current.baseline.without_files(before.baseline, after.baseline))
    else:
        state = current
    if not transaction.run.dry_run:
        store = StateStore(transaction.run, lake, move.name, move.origin.address)
        store.keep([*current.versions, *before.versions])
        state = replace(
            state,
            position=state.position and _with_reverted_rejects(store, state.position, current, move),
            pruned=reverted_record(store, current.pruned, before.pruned, after.pruned),
            delivered=reverted_delivery(store, current.delivered, before.delivered, after.delivered),
        )
        if state != current or not _is_of_one_load(state.baseline, current.baseline):
            record.move(transaction, state, move.appends)
        tally.open_rejects = state.position.open_rejects if state.position else None
    if is_held_back and tally.counts["read"]:
        tally.warn(
            "Later runs have appended since, so the import's position stays, and its next run will not "
            "bring these rows back."
        )


def _applied(state: ImportState) -> VersionName | None:
    return state.position.applied if state.position else None


def _with_reverted_rejects(
    store: StateStore, position: Position, current: ImportState, move: StateChange
) -> Position:
    """Remove the rejects that the run listed, and reopen those that it settled. Later runs' changes stay."""
    latest, before, after = (
        state.position or Position(position.applied) for state in (current, move.before, move.after)
    )
    listed = None
    if latest.waiting == after.waiting:
        listed = before.waiting, before.open_rejects
    elif before.waiting != after.waiting:
        listed = reverted_list(store, latest.waiting, before.waiting, after.waiting)
    return Position(position.applied, *(listed or (latest.waiting, latest.open_rejects)))


def _is_of_one_load(one: Baseline | None, other: Baseline | None) -> bool:
    return one == other and (one and one.run) == (other and other.run)


def _state_in(stored: dict[str, Any]) -> ImportState:
    optional = {name: stored.get(name) for name in ("baseline", "pruned", "delivered")}
    return from_stored(ImportState, {"position": stored["position"], **optional})


def _read_move(path: Path) -> StateChange:
    stored = _parsed(path.read_bytes(), path)
    if stored.keys() - {"format", CHECKSUM} != _MOVE_KEYS:
        raise _damaged(path)
    if stored["format"] == 1:
        stored |= {side: {"position": stored[side]} for side in ("before", "after")}
    return from_stored(StateChange, {name: stored[name] for name in _MOVE_KEYS})


def _damaged(where: object) -> DamagedFileError:
    return DamagedFileError(f"A position in {where} is damaged. Remove it, and run a full load.")


def _parsed(text: str | bytes, where: object) -> dict[str, Any]:
    try:
        stored: dict[str, Any] = json.loads(text)
        is_newer = stored["format"] > FORMAT
        if not is_newer and "packed" in stored:
            stored = json.loads(zlib.decompress(base64.b64decode(stored["packed"])))
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise _damaged(where) from error
    if is_newer:
        raise StorageError(
            f"A position in {where} has format {stored['format']}, and this Inlade knows up to {FORMAT}. "
            "Upgrade Inlade."
        )
    if CHECKSUM in stored and not matches_checksum(stored):
        raise _damaged(where)
    return stored


def _save(path: Path, content: dict[str, Any]) -> None:
    with storage_errors(), atomic_write(path) as file:
        file.write(json.dumps(with_checksum({"format": FORMAT, **content})).encode())
