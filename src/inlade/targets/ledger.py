"""Reads and deletes the ledger's markers, by the SQL that all databases share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from inlade.targets.protocol import WATERMARK_START, Marker


@dataclass(frozen=True)
class Ledger:
    """The ledger table on one connection. Each target creates it, and inserts markers, in its own way."""

    table_sql: str
    run: Callable[[str, Sequence[object]], list[Any]]
    placeholder: str  # such as `?`; `{}` in it stands for the parameter's number

    def is_marked(self, marker: Marker) -> bool:
        return bool(self.run(f"select 1 {self._of_marker()}", _key(marker)))

    def last_watermark(self, run: str, import_name: str) -> tuple[int, str] | None:
        query = f"select part, watermark {self._of_import()} order by part desc limit 1"
        return next(iter(self.run(query, [run, import_name])), None)

    def rows_after(self, after: Marker, most: int) -> list[tuple[Marker, str | None]]:
        first, *key = map(self.placeholder.format, (1, 2, 3, 4))
        # MySQL uses the index only with the test of `run` alone.
        query = f"""
            select run, import_name, part, substr(watermark, 1, {WATERMARK_START}) from {self.table_sql}
            where run >= {first} and (run, import_name, part) > ({", ".join(key)})
            order by 1, 2, 3 limit {most}
        """
        return [(Marker(*row), start) for *row, start in self.run(query, [after.run, *_key(after)])]

    def unmark(self, spent: Sequence[Marker]) -> None:
        """Delete one marker at a time: for a list, MySQL may scan and wait for those of running loads."""
        for marker in spent:
            self.run(f"delete {self._of_marker()}", _key(marker))

    def _of_import(self) -> str:
        run, import_name = map(self.placeholder.format, (1, 2))
        return f"from {self.table_sql} where run = {run} and import_name = {import_name}"

    def _of_marker(self) -> str:
        return f"{self._of_import()} and part = {self.placeholder.format(3)}"


def _key(marker: Marker) -> list[object]:
    return [marker.run, marker.import_name, marker.part]
