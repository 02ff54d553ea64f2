"""Keeps other imports off a table while one commits in parts.

A lock that outlived its transaction would not work through a pooler. So a second connection holds the
locks, in a transaction that writes nothing and has no snapshot, and thus does not hold vacuum back.
"""

from collections.abc import Callable

from inlade.targets.postgres.session import Session

_IDLE_LIMIT = 30 * 60_000  # milliseconds for which a stopped process keeps its turns

# A rewrite, such as VACUUM FULL, gives rows other places, so that earlier handles may name the wrong ones.
LAYOUT = """
    with recursive family (oid) as (
        select $1::oid union select inhrelid from pg_inherits join family on inhparent = family.oid
    )
    select string_agg(fact, ' ' order by fact) from family, lateral (
        select concat_ws(',', oid, relfilenode, relrowsecurity) from pg_class where oid = family.oid
        union all select concat_ws(',', attname, atttypid, atttypmod, attnotnull, attcollation)
                  from pg_attribute where attrelid = family.oid and attnum > 0
        union all select indexrelid::text from pg_index where indrelid = family.oid and indisunique
        union all select concat(oid, tgenabled) from pg_trigger where tgrelid = family.oid
    ) as facts (fact)
"""


class Turns:
    def __init__(self, connect: Callable[[], Session]) -> None:
        self._connect = connect
        self._session: Session | None = None
        self._taken: set[int] = set()

    def take(self, oid: int, script: str) -> None:
        """`script` waits for the table's advisory lock."""
        if oid in self._taken:
            return
        if self._session is None:
            self._session = self._connect()
            self._session.script("begin isolation level read committed read only")
            self._session.limit_idle_time(_IDLE_LIMIT)
        self._session.script(script)
        self._taken.add(oid)

    def confirm(self) -> None:
        """Raise `TransientError` if the locks have been lost with their connection."""
        if self._session:
            self._session.script("select")

    def end(self) -> None:
        if self._session:
            self._session.rollback()
            self._session.close()
