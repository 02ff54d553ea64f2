"""Moves a hot folder's file back from error/, so that its run can be resumed."""

from contextlib import closing

import sqlalchemy as sa

from inlade.errors import StorageError, UsageError
from inlade.model.plans import Arrival
from inlade.project.definitions import ProjectFile
from inlade.project.paths import within
from inlade.state.schema import arrivals, runs
from inlade.triggers.hot_folders.folders import PROCESSING, folder_at
from inlade.workers.job_store import JobStore


def return_file(store: JobStore, project: ProjectFile, number: int, arrival: Arrival) -> None:
    """Make it the folder's current file again, so that a worker archives it when the run has ended."""
    folder_name, _, name = arrival.path.rsplit("/", 2)
    is_same_file = (runs.c.trigger == "file") & (runs.c.started_by == f"{folder_name}/{name}")
    latest = sa.select(sa.func.max(runs.c.number)).where(is_same_file, runs.c.number > number)
    if later := store.connection.scalar(latest):
        raise UsageError(f"{name} has come again since run {number}. Look at run {later}.")
    current = store.connection.execute(sa.select(arrivals).where(arrivals.c.folder == folder_name)).first()
    if current and current.run == number:  # the file is still in processing/
        return
    if current:
        raise UsageError(
            f"The hot folder {folder_name} is busy with {current.name}, in run {current.run}. Try again when "
            "that file has left processing/."
        )
    try:
        with closing(folder_at(within(project.folder, folder_name), project.schedules)) as folder:
            if folder.stat_of(PROCESSING, name):
                raise UsageError(f"{name} has come again since run {number}, and is about to be loaded.")
            stat = folder.take_from_error(name, number, arrival.imports)
    except OSError as error:
        raise StorageError(f"Cannot move {name} back from {folder_name}/error: {error.strerror}.") from error
    if stat is None:
        raise UsageError(f"{name} is no longer in {folder_name}/error. Send it again.")
    store.connection.execute(
        arrivals.insert().values(folder=folder_name, name=name, size=stat.size, run=number)
    )
