"""A partition holds back just what it should, resets nothing, and ends."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from support.proxy import relaying

from faults.network import running_network

# It connects to each port, and then sends each line of its input to all of them.
CLIENT = """
import socket, sys
links = [socket.create_connection((sys.argv[1], int(port))) for port in sys.argv[2:]]
for line in sys.stdin.buffer:
    for link in links:
        link.sendall(line)
"""


@pytest.mark.slow
@pytest.mark.parametrize("namespaces", [True, False], ids=["namespaces where permitted", "relays"])
def test_a_partition_holds_back_one_worker_from_one_server(namespaces):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        databases = [
            SimpleNamespace(server=SimpleNamespace(port=server.getsockname()[1]), url="")
            for server in servers
        ]
        relays = [stack.enter_context(relaying(database)) for database in databases]
        network = stack.enter_context(running_network(relays, namespaces))
        clients, ends = [], []
        for place in range(2):
            prefix, env = network.launch(place)
            ports = [str(relay.port) for relay in relays]
            command = [*prefix, sys.executable, "-c", CLIENT, env["PGHOSTADDR"], *ports]
            clients.append(stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)))
            for server in servers:
                server.settimeout(30)
                ends.append(stack.enter_context(server.accept()[0]))
                ends[-1].settimeout(30)
        cut_off, *others = ends
        with network.partition(0, relays[:1]):
            for client in clients:
                client.stdin.write(b"hello\n")
            assert [end.recv(9) for end in others] == [b"hello\n"] * 3
            cut_off.settimeout(0.3)
            with pytest.raises(TimeoutError):
                cut_off.recv(9)
        cut_off.settimeout(30)
        assert cut_off.recv(9) == b"hello\n"
