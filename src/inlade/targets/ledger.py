"""Reads and writes the ledger's rows, by the SQL that all databases share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from inlade.errors import TargetError
from inlade.model.tables import TableName
from inlade.targets.protocol import WATERMARK_START, Marker

FORMAT = 1
COLUMNS = "run, import_name, part, watermark, committed_at, format"
NEWEST_FORMAT = "select max(format) from {}"

_OF_IMPORT = "from {} where run = ? and import_name = ?"


class LedgerMethods(ABC):
    """The methods of `Target` that use the ledger. Each target creates the table in its own way."""

    _now_sql: str

    @abstractmethod
    def _run_on_ledger(self, ledger: TableName, sql: str, *parameters: object) -> list[Any]:
        """Run a statement in which `{}` stands for the ledger, and `?` for a parameter."""

    def mark(self, ledger: TableName, marker: Marker, watermark: str | None = None) -> None:
        insert = f"insert into {{}} ({COLUMNS}) values (?, ?, ?, ?, {self._now_sql}, {FORMAT})"
        self._run_on_ledger(ledger, insert, *_key(marker), watermark)

    def is_marked(self, ledger: TableName, marker: Marker) -> bool:
        return bool(self._read_ledger(ledger, f"select format {_OF_IMPORT} and part = ?", *_key(marker)))

    def last_watermark(self, ledger: TableName, run: str, import_name: str) -> tuple[int, str] | None:
        query = f"select format, part, watermark {_OF_IMPORT} order by part desc limit 1"
        return next(iter(self._read_ledger(ledger, query, run, import_name)), None)

    def ledger_rows(self, ledger: TableName, after: Marker, most: int) -> list[tuple[Marker, str | None]]:
        # MySQL uses the index only with the test of `run` alone.
        query = f"""
            select format, run, import_name, part, substr(watermark, 1, {WATERMARK_START}) from {{}}
            where run >= ? and (run, import_name, part) > (?, ?, ?)
            order by run, import_name, part limit {most}
        """
        return [
            (Marker(*key), start) for *key, start in self._read_ledger(ledger, query, after.run, *_key(after))
        ]

    def unmark(self, ledger: TableName, spent: Sequence[Marker]) -> None:
        """Delete one marker at a time: for a list, MySQL may scan and wait for those of running loads."""
        for marker in spent:
            self._run_on_ledger(ledger, f"delete {_OF_IMPORT} and part = ?", *_key(marker))

    def _read_ledger(self, ledger: TableName, query: str, *parameters: object) -> list[Any]:
        """Run a query whose first column is a format. Check that, and return the other columns."""
        rows = self._run_on_ledger(ledger, query, *parameters)
        for row in rows:
            refuse_newer(ledger, row[0])
        return [row[1:] for row in rows]


def refuse_newer(ledger: TableName, version: object) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise TargetError(
            f"The ledger {ledger} has format {version}, and this Inlade knows format {FORMAT}. "
            "Upgrade Inlade."
        )


def _key(marker: Marker) -> list[object]:
    return [marker.run, marker.import_name, marker.part]
