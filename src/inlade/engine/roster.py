"""Which workers there are. Each renews its lease; the jobs of one whose lease has ended move on."""

import os
import socket
from datetime import timedelta

from inlade.engine.board import Board, WorkerRow
from inlade.history.liveness import RunLocks
from inlade.history.schema import workers


def new_worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(3).hex()}"


def renew(
    board: Board,
    name: str,
    fingerprint: str,
    slots: int,
    is_shared: bool,
    seconds: float,
    is_draining: bool = False,
) -> None:
    state = {"expires_at": board.now + timedelta(seconds=seconds), "is_draining": is_draining}
    if not board.connection.execute(workers.update().where(workers.c.name == name).values(state)).rowcount:
        own = {"name": name, "fingerprint": fingerprint, "slots": slots, "is_shared": is_shared}
        board.connection.execute(workers.insert().values(own | state))


def note_editions(board: Board, name: str, fingerprint: str, former: list[str]) -> None:
    board.connection.execute(
        workers.update().where(workers.c.name == name).values(fingerprint=fingerprint, former=former)
    )


def strike_off(board: Board, name: str) -> None:
    board.connection.execute(workers.delete().where(workers.c.name == name))


def has_gone(worker: WorkerRow, board: Board, locks: RunLocks, trusts_leases: bool = True) -> bool:
    """On its own machine, a lock tells of a worker's death at once."""
    return (trusts_leases and worker.expires_at < board.now) or locks.has_died(worker.name)
