"""A relay to the test's own database that cuts one connection at a chosen moment."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, request = self.server, b""
        with socket.create_connection(("127.0.0.1", proxy.upstream)) as server, suppress(ConnectionError):
            while True:
                sender = select.select([self.request, server], [], [])[0][0]
                if not (data := sender.recv(1 << 16)):
                    return
                if sender is self.request:
                    request = data
                    is_the_moment = isinstance(proxy.moment, bytes) and proxy.moment in data.replace(
                        b"committed", b""
                    )
                else:
                    is_the_moment = proxy.moment == "after commit" and (
                        b"COMMIT\0" in data or request.endswith(b"\x03commit")
                    )
                if is_the_moment and not proxy.has_cut:
                    proxy.has_cut = True
                    return
                (server if sender is self.request else self.request).sendall(data)


@contextmanager
def cutting_proxy(database, moment):
    """`moment` is bytes that the client sends and the server never gets, or "after commit"."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as proxy:
        proxy.upstream, proxy.moment, proxy.has_cut = database.server.port, moment, False
        proxy.url = database.url.replace(f":{proxy.upstream}/", f":{proxy.server_address[1]}/")
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
