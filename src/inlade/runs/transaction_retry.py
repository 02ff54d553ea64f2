"""Does a piece of work in a transaction, and again after a transient error."""

from collections.abc import Callable
from contextlib import closing

from inlade.errors import TransientError
from inlade.loading.context import Database, RunContext
from inlade.loading.transaction import Transaction
from inlade.model.retry import retry
from inlade.runs.recorder import uninterrupted

_PAUSES = (0.2, 1.0)  # seconds before the second and the third attempt


def in_transaction(
    run: RunContext,
    database: Database,
    name: str,
    work: Callable[[Transaction], None],
    on_commit: Callable[[], None],
) -> None:
    """A `TransientError` leaves nothing committed, so trying again repeats nothing."""

    def attempt() -> None:
        try:
            with closing(Transaction(run, database, name)) as transaction:
                work(transaction)
                with uninterrupted():
                    transaction.commit()
                    on_commit()
        except TransientError:
            database.close()
            raise

    retry(attempt, TransientError, _PAUSES)
