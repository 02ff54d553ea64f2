"""Taking a hot folder's file back from error/, for its run to be resumed."""

from contextlib import closing

import sqlalchemy as sa

from inlade.errors import StorageError, UsageError
from inlade.model.plans import Arrival, Watch
from inlade.project.definitions import ProjectFile
from inlade.project.paths import within
from inlade.state.schema import arrivals, runs
from inlade.triggers.hot_folders.folders import PROCESSING
from inlade.triggers.hot_folders.watcher import folder_at
from inlade.workers.job_store import JobStore


def return_file(store: JobStore, project: ProjectFile, number: int, arrival: Arrival) -> None:
    """The file is in the folder's hand again, so a worker puts it away when the run has ended."""
    folder_name, _, name = arrival.path.rsplit("/", 2)
    same_file = (
        runs.c.number > number,
        runs.c.trigger == "file",
        runs.c.started_by == f"{folder_name}/{name}",
    )
    if later := store.connection.scalar(sa.select(sa.func.max(runs.c.number)).where(*same_file)):
        raise UsageError(f"{name} has come again since run {number}. Look at run {later}.")
    held = store.connection.execute(sa.select(arrivals).where(arrivals.c.folder == folder_name)).first()
    if held and held.run == number:  # it has not been put away yet
        return
    if held:
        raise UsageError(
            f"The hot folder {folder_name} has {held.name} in hand, in run {held.run}. Try again when "
            "a worker has put that away."
        )
    path = within(project.folder, folder_name)
    schedules = [
        schedule
        for schedule in project.schedules
        if isinstance(schedule.rule, Watch) and schedule.rule.folder == path
    ]
    try:
        with closing(folder_at(path, schedules)) as folder:
            if folder.looks_of(PROCESSING, name):
                raise UsageError(f"{name} has come again since run {number}, and is about to be loaded.")
            looks = folder.take_back(name, number, arrival.imports)
    except OSError as error:
        raise StorageError(f"Cannot move {name} back from {folder_name}/error: {error.strerror}.") from error
    if looks is None:
        raise UsageError(f"{name} is no longer in {folder_name}/error. Send it again.")
    store.connection.execute(
        arrivals.insert().values(folder=folder_name, name=name, size=looks.size, run=number)
    )
