"""Tracks which workers are alive, takes jobs from the dead, and chooses the queue for a job.

Each worker renews a lease, and counts as dead once that expires. A pool is the set of workers that can do a
run: it is named after the project's fingerprint, or after the run's temporary worker.
"""

import os
import socket
from collections.abc import Iterable, Sequence
from datetime import timedelta

from inlade.model.results import Status
from inlade.plans.jobs import Kind
from inlade.state.run_locks import RunLocks
from inlade.state.schema import jobs, workers
from inlade.workers.job_endings import revoke_attempt
from inlade.workers.job_store import JobRow, JobStore, RunRow, WorkerRow

_MOST_LOSSES = 5  # so that a job which kills its worker does not go round them all for ever


def new_worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(3).hex()}"


def renew(
    store: JobStore,
    name: str,
    fingerprint: str,
    slots: int,
    is_shared: bool,
    seconds: float,
    is_draining: bool = False,
) -> None:
    state = {"expires_at": store.now + timedelta(seconds=seconds), "is_draining": is_draining}
    if not store.connection.execute(workers.update().where(workers.c.name == name).values(state)).rowcount:
        identity = {"name": name, "fingerprint": fingerprint, "slots": slots, "is_shared": is_shared}
        store.connection.execute(workers.insert().values(identity | state))


def note_versions(store: JobStore, name: str, fingerprint: str, former: list[str]) -> None:
    store.connection.execute(
        workers.update().where(workers.c.name == name).values(fingerprint=fingerprint, former=former)
    )


def has_gone(worker: WorkerRow, store: JobStore, locks: RunLocks, trusts_leases: bool = True) -> bool:
    """On the worker's own machine, its file lock shows its death without a wait for the lease."""
    return (trusts_leases and worker.expires_at < store.now) or locks.has_died(worker.name)


def lose_worker(store: JobStore, name: str) -> None:
    """Remove a worker. Its running jobs keep their workflows, which DBOS gives to other workers."""
    is_open = jobs.c.run.in_([run.run for run in store.open_runs()])
    for row in store.jobs(is_open, jobs.c.worker == name, jobs.c.status == Status.RUNNING):
        revoke_attempt(store, row, losses=row.losses + 1, workflow=row.workflow, queue=row.queue)
        if row.losses >= _MOST_LOSSES and not row.stop:
            error = f"The job has lost its worker {row.losses} times."
            store.change_job(row, stop=Status.FAILED, error=error)
    store.connection.execute(workers.delete().where(workers.c.name == name))


def pool_of(run: RunRow, alive: Sequence[WorkerRow], is_for_sets: bool = False) -> str | None:
    """The shared workers that have the run's project or, failing those, its temporary worker.

    Draining workers count only with `is_for_sets`, as they still do the sets of their running imports.
    """
    shared = [worker for worker in alive if run.fingerprint in worker.pools]
    if any(not worker.is_draining for worker in shared):
        return run.fingerprint
    if any(worker.name == run.host for worker in alive):
        return run.host
    return run.fingerprint if shared and is_for_sets else None


def live_workers(store: JobStore, locks: RunLocks) -> list[WorkerRow]:
    return [worker for worker in store.workers() if not has_gone(worker, store, locks)]


def queue_of(run: RunRow, row: JobRow, alive: Sequence[WorkerRow]) -> str | None:
    """Sets have their own queue and slots, because an import occupies a slot while it waits for them."""
    is_set = row.job.kind is Kind.SET
    return (pool := pool_of(run, alive, is_set)) and f"{'sets' if is_set else 'jobs'}-{pool}"


def queues_of(pools: Iterable[str]) -> list[str]:
    return [f"{kind}-{pool}" for pool in pools for kind in ("jobs", "sets")]


def is_for_sets(queue: str) -> bool:
    return queue.startswith("sets-")
