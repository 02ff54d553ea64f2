"""The network between the workers and the servers, in which a worker can be cut off.

Every process has the same project, and so the same URLs. `PGHOSTADDR` gives a worker its own way to them.
"""

import ctypes
import os
import secrets
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

WORKERS = 2

_SERVERS = "10.0.0.2"  # no namespace has a link to the machine's own network, so any address will do
_CLONE_NEWNET = 0x40000000


class Namespaces:
    """A network namespace for each worker and one for the relays, with a router between them."""

    description = "Each worker has a network namespace, and a partition drops its packets."

    def __init__(self, stack, relays):
        prefix = f"inlade-{secrets.token_hex(4)}"
        self._router, servers = f"{prefix}-router", f"{prefix}-servers"
        self._workers = [f"{prefix}-worker-{place}" for place in range(WORKERS)]
        for name in (self._router, servers, *self._workers):
            _ip(f"netns add {name}")
            stack.callback(_ip, f"netns delete {name}")
        _in_namespace(self._router, Path("/proc/sys/net/ipv4/ip_forward").write_text, "1")
        for subnet, name in enumerate([servers, *self._workers]):
            _ip(f"-n {self._router} link add name port{subnet} up type veth peer name eth0 netns {name}")
            _ip(f"-n {self._router} address add 10.0.{subnet}.1/24 dev port{subnet}")
            _ip(f"-n {name} address add 10.0.{subnet}.2/24 dev eth0")
            _ip(f"-n {name} link set dev eth0 up")
            _ip(f"-n {name} route add default via 10.0.{subnet}.1")
        with self.partition(0, relays):  # a kernel that lacks such rules is to show now
            pass
        for relay in relays:
            listener = _in_namespace(servers, socket.create_server, (_SERVERS, relay.port))
            stack.enter_context(relay.serving(listener))

    def launch(self, place):
        """What comes before the command of the worker at that place, and its variables."""
        return ["ip", "netns", "exec", self._workers[place]], {"PGHOSTADDR": _SERVERS}

    @contextmanager
    def partition(self, place, relays):
        """The router drops the packets between the worker and these relays, and tells neither end."""
        address = f"10.0.{place + 1}.2"
        with ExitStack() as stack:
            for relay in relays:
                for packets in (f"from {address} dport {relay.port}", f"to {address} sport {relay.port}"):
                    _ip(f"-n {self._router} rule add {packets} ipproto tcp blackhole")
                    stack.callback(_ip, f"-n {self._router} rule delete {packets} ipproto tcp blackhole")
            yield


class Loopback:
    """Each worker reaches the relays at a loopback address of its own, at which they can go silent."""

    description = "The workers share the machine's network, and a partition silences a worker's own relays."

    def __init__(self, stack, relays):
        self._addresses = [f"127.0.0.{place + 2}" for place in range(WORKERS)]
        self._entrances = {
            (place, relay): stack.enter_context(relay.serving(socket.create_server((address, relay.port))))
            for place, address in enumerate(self._addresses)
            for relay in relays
        }

    def launch(self, place):
        return [], {"PGHOSTADDR": self._addresses[place]}

    @contextmanager
    def partition(self, place, relays):
        with ExitStack() as stack:
            for relay in relays:
                stack.enter_context(self._entrances[place, relay].silenced())
            yield


@contextmanager
def running_network(relays, namespaces=True):
    """Namespaces, if they are wanted and the machine permits them."""
    with ExitStack() as stack:
        try:
            network = Namespaces(stack, relays) if namespaces else None
        except (OSError, subprocess.CalledProcessError):
            stack.close()
            network = None
        yield network or Loopback(stack, relays)


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], capture_output=True, check=True)


def _in_namespace(name, function, *arguments):
    """Call it on a thread that has entered the namespace. A socket stays where it was made."""

    def call():
        with Path("/run/netns", name).open() as namespace:
            # Python has `os.setns` only from 3.12.
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return function(*arguments)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()
