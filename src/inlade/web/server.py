"""Runs the HTTP server in a thread of a worker's process."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from inlade.errors import UsageError
from inlade.web.settings import Settings

if TYPE_CHECKING:
    from inlade.web.services.context import ConsoleContext
    from inlade.workers.helper_pool import ProjectVersions

_TIME_TO_FINISH = 5  # seconds, for requests in progress


class Server:
    """Binds its port at once, so that a port in use is reported before anything else starts."""

    def __init__(self, settings: Settings) -> None:
        host, is_v6 = settings.host, ":" in settings.host
        family = socket.AF_INET6 if is_v6 else socket.AF_INET
        try:
            self._socket = socket.create_server((host, settings.port), family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UsageError(
                f"Cannot listen on {host}, port {settings.port}: {cause}. Try --port or --host."
            ) from error
        self._settings = settings
        name = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if is_v6 else host
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"

    @contextmanager
    def beside(self, versions: "ProjectVersions") -> Iterator["ConsoleContext"]:
        """Serve while the block runs. Uploads and undos that are in progress finish before the block ends."""
        import uvicorn

        from inlade.web.app import application
        from inlade.web.services.context import ConsoleContext

        with self._socket, closing(ConsoleContext(versions)) as console:
            config = uvicorn.Config(
                application(console, self._settings),
                log_config=None,
                log_level="warning",
                access_log=False,  # it would hold one-time links, and the keys that are searched for
                lifespan="off",
                ws="none",
                server_header=False,
                proxy_headers=bool(self._settings.proxies),
                forwarded_allow_ips=list(self._settings.proxies),
                timeout_graceful_shutdown=_TIME_TO_FINISH,
            )
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
            thread.start()
            try:
                yield console
            finally:
                server.should_exit = True
                thread.join()
