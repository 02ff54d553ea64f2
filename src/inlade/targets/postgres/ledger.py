"""Creates, reads and trims the ledger on PostgreSQL."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from inlade.errors import TargetError
from inlade.messages import PASS, advice
from inlade.model.tables import TableName
from inlade.targets.ledger import NEWEST_FORMAT, LedgerMethods, refuse_newer
from inlade.targets.postgres import catalog
from inlade.targets.postgres.catalog import qualified
from inlade.targets.postgres.session import DatabaseError, Session
from inlade.targets.protocol import Marker

LOCK_SPACE = 0x494E4C44  # "INLD": keeps our advisory locks apart from the application's

_LEDGER = """
    create table if not exists {} (
        run text not null,
        import_name text not null,
        part integer not null,
        committed_at timestamptz not null default now(),
        watermark text,
        format integer not null default 1,
        primary key (run, import_name, part)
    )
"""


class PostgresLedger(LedgerMethods):
    """The ledger's part of `PostgresTarget`."""

    _now_sql = "now()"
    _session: Session
    _lock_milliseconds: int

    @abstractmethod
    def begin(self, writing: bool) -> None: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> None: ...

    def prepare_ledger(self, ledger: TableName) -> bool:
        name = qualified(ledger)
        try:
            if self._session.value("select to_regclass($1) is null", [name]):
                # Two first loads at once would collide in the catalog.
                self.begin(writing=True)
                self._session.script(f"select pg_advisory_xact_lock({LOCK_SPACE}, 0); {_LEDGER.format(name)}")
                self.commit()
            [(permitted,)] = self._session.run(
                "select has_table_privilege($1::text, 'select') and has_table_privilege($1::text, 'insert')",
                [name],
            )
        except DatabaseError as error:
            self.rollback()
            if error.state == "42501" or (error.state == "3F000" and ledger.schema is None):
                return False
            raise
        if permitted:
            self._require_visible_markers(ledger)
            query = f"set local lock_timeout = {self._lock_milliseconds}; {NEWEST_FORMAT.format(name)}"
            refuse_newer(ledger, self._session.script(query))  # a script is one transaction
        return bool(permitted)

    def _require_visible_markers(self, ledger: TableName) -> None:
        """Raise if row security may hide a marker, which would be taken for an uncommitted transaction."""
        [(oid,)] = self._session.run("select $1::text::regclass::oid", [qualified(ledger)])
        if catalog.row_security(self._session, oid)[1]:
            raise TargetError(
                f"Row security may hide rows of the ledger {ledger} from this role, so it could not be told "
                f"what has committed. Give the role a policy on {ledger} with USING (true), "
                + advice("or {} {ledger:off}.", PASS)
            )

    def last_watermark(self, ledger: TableName, run: str, import_name: str) -> tuple[int, str] | None:
        name = qualified(ledger)
        if not self._session.value("select has_table_privilege(to_regclass($1), 'select')", [name]):
            return None
        return super().last_watermark(ledger, run, import_name)

    def is_marked(self, ledger: TableName, marker: Marker) -> bool:
        self._require_visible_markers(ledger)
        return super().is_marked(ledger, marker)

    def unmark(self, ledger: TableName, spent: Sequence[Marker]) -> None:
        self._session.run(
            f"""
            delete from {qualified(ledger)} where (run, import_name, part) in (
                select * from json_to_recordset($1::text::json) spent (run text, import_name text, part int)
            )
            """,
            [json.dumps(list(map(vars, spent)))],
        )

    def _run_on_ledger(self, ledger: TableName, sql: str, *parameters: object) -> list[Any]:
        for number in range(1, len(parameters) + 1):
            sql = sql.replace("?", f"${number}", 1)
        return self._session.run(sql.format(qualified(ledger)), parameters)
