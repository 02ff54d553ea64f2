"""Does a piece of work in a transaction, and again after a transient error or after giving way."""

from collections.abc import Callable, Iterator
from contextlib import closing

from inlade.errors import TransientError
from inlade.loading.context import Database, RunContext
from inlade.loading.parts import Parts
from inlade.loading.transaction import Transaction
from inlade.model.retry import retry
from inlade.runs.recorder import uninterrupted
from inlade.targets.protocol import GiveWayError
from inlade.targets.row_locks import BlockedError

_PAUSES = (0.2, 1.0)  # seconds before the second and the third attempt


def in_transaction(
    run: RunContext,
    database: Database,
    name: str,
    work: Callable[[Transaction], None],
    on_commit: Callable[[], None],
    parts: Parts | None = None,
) -> None:
    """A `TransientError` leaves nothing committed but `parts`, so trying again repeats nothing."""

    def attempt() -> None:
        with closing(Transaction(run, database, name, parts)) as transaction:
            work(transaction)
            with uninterrupted():
                transaction.commit()
                on_commit()

    def giving_way() -> None:
        try:
            while True:
                try:
                    return attempt()
                except GiveWayError as error:
                    if not database.row_locks:
                        raise
                    database.row_locks.give_way(error)
        except TransientError:
            database.close()
            raise
        finally:
            if database.row_locks:
                database.row_locks.forget()

    retry(giving_way, TransientError, _pauses(parts), when=lambda error: not isinstance(error, BlockedError))


def _pauses(parts: Parts | None) -> Iterator[float]:
    """The attempts are counted anew after each that has committed a part."""
    failures, committed = 0, 0
    while True:
        if parts and len(parts.committed) > committed:
            failures, committed = 0, len(parts.committed)
        if failures == len(_PAUSES):
            return
        yield _PAUSES[failures]
        failures += 1
