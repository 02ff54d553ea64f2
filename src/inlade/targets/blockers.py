"""Finds out, over a second connection, which session the first one is waiting for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from inlade.errors import TargetError, UsageError
from inlade.model.frozen import frozen
from inlade.model.safe_text import printable

LOOK_INTERVAL = 0.25  # seconds. InnoDB renews its list of waits only after a pause


@frozen
class Blocker:
    """What the role may see of a session that holds a lock. Its query is left out, as that may hold data."""

    session: int | None
    transaction: str | None = None  # tells this transaction from the session's next
    user: str | None = None
    application: str | None = None
    seconds: float | None = None  # since its transaction began
    remedy: str = ""  # the grant that would show more

    def __str__(self) -> str:
        if self.session is None:
            return "another session"
        facts = [f"user {self.user}"] if self.user else []
        facts += [f"application {self.application}"] if self.application else []
        facts += [f"in a transaction for {self.seconds:,.0f} s"] if self.seconds is not None else []
        return printable(f"session {self.session}" + (f" ({', '.join(facts)})" if facts else ""))


# Connects, and gives a function that returns the blocker, if there is one at that moment.
Observer = Callable[[], AbstractContextManager[Callable[[], Blocker | None]]]


class BlockerWatch:
    """Looks during the wait, as the server no longer knows the blocker once the wait has timed out."""

    def __init__(self, observer: Observer) -> None:
        self.seen: Blocker | None = None
        self._observer = observer
        self._stopped: threading.Event | None = None

    def start(self, delay: float = 0) -> None:
        if self._stopped is None:
            self._stopped = threading.Event()
            threading.Thread(
                target=self._run, args=(delay, self._stopped), name="blockers", daemon=True
            ).start()

    def stop(self) -> None:
        if self._stopped:
            self._stopped.set()
        self.seen = self._stopped = None

    @contextmanager
    def after(self, delay: float) -> Iterator[None]:
        """Watch during the block. One that ends within `delay` seconds costs no connection."""
        was_running, self.seen = self._stopped is not None, None
        self.start(delay)
        try:
            yield
        finally:
            if not was_running:
                self.stop()

    def _run(self, delay: float, stopped: threading.Event) -> None:
        if stopped.wait(delay):
            return
        # Without a connection to spare, the blocker just stays unnamed.
        with suppress(TargetError, UsageError), self._observer() as look:
            while not stopped.is_set():
                if (blocker := look()) and not stopped.is_set():
                    self.seen = blocker
                stopped.wait(LOOK_INTERVAL)
