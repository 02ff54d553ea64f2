"""Holds what all requests to one console share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from inlade.loading.context import Database
from inlade.mapping.names import Catalog
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import Connection
from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.runs.recorder import Caller
from inlade.tools.export.table import reading
from inlade.web.accounts import audit
from inlade.web.accounts.roles import Actor
from inlade.web.services.accepted_guards import Acceptance, record_acceptances
from inlade.web.services.tasks import ConsoleTask, ConsoleTasks
from inlade.workers.helper_pool import ProjectVersions, Result, WorkerConfig

_LOCK_SECONDS = 3


class ConsoleContext:
    """Reads the project from its worker, so the console sees an edit when the worker does."""

    def __init__(self, versions: ProjectVersions) -> None:
        self._versions = versions
        self.history = self.config.home.history()
        self._tasks = ConsoleTasks(self.history)
        self.run_files = self.config.home.run_files()
        self.listings: dict[str, tuple[float, list[Any]]] = {}  # of each hot folder's error/, with its time

    def close(self) -> None:
        self._tasks.close()
        self.history.close()

    @property
    def config(self) -> WorkerConfig:
        return self._versions.current

    @property
    def project(self) -> ProjectFile:
        return self.config.project

    @property
    def work(self) -> Path:
        """The folder for uploads and working files."""
        with storage_errors():
            (folder := self.config.home.folder / "work").mkdir(exist_ok=True)
        return folder

    @contextmanager
    def reading(self, connection: Connection) -> Iterator[Catalog]:
        """Read a target database for a page, which does not wait long for a lock."""
        with (
            closing(Database(replace(connection, lock_timeout=_LOCK_SECONDS))) as database,
            reading(database) as catalog,
        ):
            yield catalog

    def compute(self, work: Callable[[WorkerConfig], Result], into: ProjectImport) -> Result:
        return self._tasks.compute(self.config, work, into)

    def start_task(
        self,
        task: ConsoleTask,
        actor: Actor,
        config: WorkerConfig | None = None,
        into: ProjectImport | None = None,
    ) -> int:
        return self._tasks.start(config or self.config, Caller(actor.via, actor.name), task, into)

    def record(
        self, actor: Actor, action: str, subject: str, run: int | None, acceptances: Iterable[Acceptance] = ()
    ) -> None:
        with self.history.exclusive_transaction() as connection:
            record_acceptances(connection, actor, acceptances, run)
            audit.record(connection, actor, action, subject, run)

    def record_each(self, actor: Actor, action: str, subjects: Iterable[str], run: int) -> None:
        with self.history.exclusive_transaction() as connection:
            for subject in subjects:
                audit.record(connection, actor, action, subject, run)
