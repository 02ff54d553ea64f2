"""A relay to the test's own database that cuts connections at a chosen moment, or goes silent."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from inlade.targets import ledger


class _Link(socketserver.BaseRequestHandler):
    """One client's connection."""

    said = b""  # what the client sent last
    has_marked = False  # its transaction has put a marker in the ledger

    def handle(self):
        relay = self.server.relay
        self.server.passing.wait()
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.upstream)) as server:
            for end in (self.request, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            relay.links.add(self)
            try:
                while self._pass_on(server):
                    pass
            finally:
                relay.links.discard(self)

    def cut(self):
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def _pass_on(self, server):
        sender = select.select([self.request, server], [], [])[0][0]
        self.server.passing.wait()
        if not (data := sender.recv(1 << 16)):
            return False
        if is_request := sender is self.request:
            self.said = data
            self.has_marked |= f"({ledger.COLUMNS}) values".encode() in data
        if self.server.relay.cuts(self, data, is_request):
            return False
        if not is_request and (b"COMMIT\0" in data or b"ROLLBACK\0" in data):
            self.has_marked = False
        (server if is_request else self.request).sendall(data)
        return True


class _Entrance(socketserver.ThreadingTCPServer):
    """One address at which a relay listens."""

    def __init__(self, relay, listener):
        super().__init__(listener.getsockname(), _Link, bind_and_activate=False)
        self.socket.close()
        self.socket, self.relay, self.passing = listener, relay, threading.Event()
        self.passing.set()

    @contextmanager
    def silenced(self):
        """Nothing is passed on until the block ends, not even the start or the end of a connection."""
        self.passing.clear()
        try:
            yield
        finally:
            self.passing.set()


class Relay:
    def __init__(self, database, port, cuts):
        self.upstream, self.port, self.cuts, self.links = database.server.port, port, cuts, set()
        self.url = database.url.replace(f":{self.upstream}/", f":{port}/")

    @contextmanager
    def serving(self, listener):
        """Relay the connections that come to a listening socket."""
        with _Entrance(self, listener) as entrance:
            threading.Thread(target=entrance.serve_forever, args=(0.01,)).start()
            try:
                yield entrance
            finally:
                entrance.shutdown()
                for link in list(self.links):
                    link.cut()


@contextmanager
def relaying(database, cuts=lambda link, data, is_request: False):
    """Where the relay's `cuts` says so, that data is not passed on, and the connection ends."""
    listener = socket.create_server(("127.0.0.1", 0))
    relay = Relay(database, listener.getsockname()[1], cuts)
    with relay.serving(listener):
        yield relay


@contextmanager
def cutting_proxy(database, moment):
    """Cuts once. `moment` is bytes that the client sends and the server never gets, or "after commit"."""

    def cuts(link, data, is_request):
        if is_request:
            is_the_moment = isinstance(proxy.moment, bytes) and proxy.moment in data.replace(
                b"committed", b""
            )
        else:
            is_the_moment = proxy.moment == "after commit" and (
                b"COMMIT\0" in data or link.said.endswith(b"\x03commit")
            )
        if is_the_moment and not proxy.has_cut:
            proxy.has_cut = True
            return True
        return False

    with relaying(database, cuts) as proxy:
        proxy.moment, proxy.has_cut = moment, False
        yield proxy
