"""DBOS's part: durable queues, from which each ticket goes to exactly one worker that has a free slot."""

import logging
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, nullcontext
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, Queue
from filelock import FileLock

from inlade.engine.dispatching import queue_name
from inlade.errors import StorageError
from inlade.history.database import SCHEMA, server_engine, server_errors
from inlade.runs.home import Home
from inlade.targets.connecting import for_libpq

_VERSION = "1"  # by default a hash of the code, which would strand runs at an upgrade
_WORKFLOW = "attempt"
_LAST_PRIORITY = 2**31 - 1
_KEPT = timedelta(hours=1)
_MOST_FORGOTTEN = 5000  # at a time


class Queues:
    """A process can have one."""

    def __init__(
        self, home: Home, worker: str, pool: str, slots: int, attempt: Callable[[str], None]
    ) -> None:
        config: DBOSConfig = {
            "name": "inlade",
            "executor_id": worker,
            "application_version": _VERSION,
            "enable_otlp": False,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "CRITICAL",
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": 60,
        }
        if home.state:
            config["system_database_engine"] = server_engine(
                for_libpq(home.state), max_overflow=-1, pool_pre_ping=True
            )
            config["system_database_url"] = "postgresql://state/state"  # only says which kind it is
            config["dbos_system_schema"] = f"{SCHEMA}_dbos"
        else:
            file = home.folder / "queues.db"
            with FileLock(file.with_suffix(".lock")), closing(sqlite3.connect(file)) as connection:
                connection.execute("pragma journal_mode = wal")
            # SQLAlchemy ends a URL's path at ?, and decodes its %2F.
            config["system_database_url"] = f"sqlite:///{quote(str(file))}"
        registry = DBOS(config=config)._registry
        logging.getLogger("dbos").propagate = False

        @DBOS.workflow(name=_WORKFLOW)
        def workflow(ticket: str) -> None:
            attempt(ticket)

        self._registry = registry
        self._queues: dict[str, Queue] = {}
        self.listen({queue_name(pool, is_for_sets): slots for is_for_sets in (False, True)})
        try:
            with server_errors(home.state) if home.state else nullcontext():
                DBOS.launch()
        except StorageError:
            DBOS.destroy(destroy_registry=True)  # so that the process may try again
            raise

    def listen(self, slots: Mapping[str, int]) -> None:
        """To these queues, each with so many slots, and to no others."""
        for name in slots.keys() - self._queues.keys():
            # A queue that `register_queue` makes has one number of slots for all machines.
            self._queues[name] = self._registry._register_internal_queue(name, worker_concurrency=1)
        for name, queue in self._queues.items():
            queue._worker_concurrency = slots.get(name, 0)
            queue._polling_interval_sec = 10 if name in slots else 86400  # DBOS cannot remove one

    def send(self, ticket: str, queue: str, seconds: float) -> None:
        priority = max(1, _LAST_PRIORITY - int(seconds * 1000))
        DBOS.enqueue_workflow_with_options(
            {
                "workflow_name": _WORKFLOW,
                "workflow_id": ticket,
                "queue_name": queue,
                "priority": priority,
                "app_version": _VERSION,
            },
            ticket,
        )

    def wake(self, queue: str) -> None:
        if queue in self._queues:
            DBOS.wake_queue(queue)

    def waiting_among(self, tickets: Collection[str]) -> set[str]:
        found = DBOS.list_workflows(
            workflow_ids=list(tickets), status="ENQUEUED", load_input=False, load_output=False
        )
        return {each.workflow_id for each in found}

    def recover(self, worker: str) -> None:
        """Put back the tickets that it had taken."""
        DBOS.recover_workflows([worker])

    def forget_all_but(self, tickets: Collection[str]) -> bool:
        """DBOS keeps every workflow until it is told otherwise. True if there may be more to forget."""
        before = (datetime.now(UTC) - _KEPT).isoformat()
        old = DBOS.list_workflows(end_time=before, limit=_MOST_FORGOTTEN, load_input=False, load_output=False)
        if spent := [each.workflow_id for each in old if each.workflow_id not in tickets]:
            DBOS.delete_workflows(spent)
        return bool(spent) and len(old) == _MOST_FORGOTTEN
