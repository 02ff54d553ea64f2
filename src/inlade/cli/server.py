"""Runs a worker until it is stopped, with or without the console."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from inlade.cli import terminal
from inlade.cli.errors import explain
from inlade.cli.options import Invocation
from inlade.errors import InladeError
from inlade.workers.helper_pool import ProjectVersions
from inlade.workers.process import leave, work

if TYPE_CHECKING:
    from inlade.state.store import History
    from inlade.web.server import Server
    from inlade.web.services.context import ConsoleContext
    from inlade.workers.worker import Triggers


def work_until_stopped(
    path: Path,
    slots: int | None,
    log_format: str,
    beside: Callable[[ProjectVersions], AbstractContextManager[object]] = nullcontext,
) -> NoReturn:
    started_at = time.time()

    def make_triggers(versions: ProjectVersions, history: "History", nudge: Callable[[], None]) -> "Triggers":
        from inlade.triggers.threads import TriggerThreads  # late, so that the helpers warm up meanwhile

        return TriggerThreads(versions, history, started_at, nudge)

    try:
        work(path, slots, make_triggers=make_triggers, log_format=log_format, beside=beside)
    except (Exception, KeyboardInterrupt) as error:  # an ordinary exit would wait for the idle helpers
        leave(explain(error, debug=click.get_current_context().ensure_object(Invocation).debug))
    leave(0)


def serve_until_stopped(
    path: Path,
    server: "Server",
    slots: int | None = None,
    log_format: str = "text",
    prepare: Callable[["ConsoleContext"], None] = lambda _: None,
) -> NoReturn:
    """Run a worker and the console. `prepare` is called before the console's address is printed."""

    def announce(console: "ConsoleContext", link: str | None) -> None:
        try:
            prepare(console)
            terminal.out(f"The console is at {server.url}")
            if link:
                advice = "To make the first admin, open this link within an hour. It works once."
                terminal.out(advice, server.url + link)
        except InladeError as error:
            logging.getLogger("inlade").error("%s", error)

    @contextmanager
    def beside(versions: ProjectVersions) -> Iterator[None]:
        from inlade.web.accounts.logins import first_link

        with server.beside(versions) as console:
            link = first_link(console.history)
            threading.Thread(target=announce, args=(console, link), daemon=True).start()
            yield

    work_until_stopped(path, slots, log_format, beside)
