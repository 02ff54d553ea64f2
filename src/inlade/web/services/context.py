"""Holds what all requests to one console share."""

from collections.abc import Iterable

from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.runs.recorder import Caller
from inlade.web.accounts import audit
from inlade.web.accounts.roles import Actor
from inlade.web.services.accepted_guards import Acceptance, record_acceptances
from inlade.web.services.tasks import ConsoleTask, ConsoleTasks
from inlade.workers.helper_pool import ProjectVersions, WorkerConfig


class ConsoleContext:
    """Reads the project from its worker, so the console sees an edit when the worker does."""

    def __init__(self, versions: ProjectVersions) -> None:
        self._versions = versions
        self.history = self.config.home.history()
        self._tasks = ConsoleTasks(self.history)
        self.run_files = self.config.home.run_files()

    def close(self) -> None:
        self._tasks.close()
        self.history.close()

    @property
    def config(self) -> WorkerConfig:
        return self._versions.current

    @property
    def project(self) -> ProjectFile:
        return self.config.project

    def start_task(
        self,
        task: ConsoleTask,
        actor: Actor,
        config: WorkerConfig | None = None,
        into: ProjectImport | None = None,
    ) -> int:
        return self._tasks.start(config or self.config, Caller(actor.via, actor.name), task, into)

    def record(
        self, actor: Actor, action: str, subject: str, run: int, acceptances: Iterable[Acceptance] = ()
    ) -> None:
        with self.history.exclusive_transaction() as connection:
            record_acceptances(connection, actor, acceptances, run)
            audit.record(connection, actor, action, subject, run)
