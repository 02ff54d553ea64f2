"""Real servers of files, on loopback: HTTP(S), SFTP and FTP(S)."""

import asyncio
import hashlib
import ipaddress
import socket
import ssl
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import asyncssh
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "The asyn(core|chat) module is deprecated")
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.filesystems import AbstractedFS
    from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

HOST = "127.0.0.1"
USER, PASSWORD = "feeds", "hunter2-sesame"
LOGIN = f"{USER}:{PASSWORD}@"


def certificate(file):
    """A key, and a certificate for loopback that it has signed itself. SSL_CERT_FILE makes it trusted."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + made.public_bytes(pem))
    return file


@contextmanager
def silent_port():
    """It takes connections, and never says a word."""
    with socket.create_server((HOST, 0)) as listener:
        yield listener.getsockname()[1]


class _Web(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server.site, unquote(self.path.partition("?")[0])
        site.requests.append(self)
        self.status = None
        if answer := site.answers.get(path):
            self.wfile.write(answer(self) if callable(answer) else answer)
            return
        file = site.folder / path.lstrip("/")
        body = file.read_bytes() if file.is_file() else b""
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        self.status = 404 if not file.is_file() else 304 if self.headers["If-None-Match"] == tag else 200
        self.send_response(self.status)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.status == 200 else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def web_server(folder, certificate=None):
    """`answers` has the very bytes to send for a path, or a function from the request to them."""
    with ThreadingHTTPServer((HOST, 0), _Web) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        url = f"{'https' if certificate else 'http'}://{LOGIN}{HOST}:{server.server_port}"
        server.site = SimpleNamespace(url=url, folder=folder, answers={}, requests=[])
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server.site
        finally:
            server.shutdown()
            thread.join()


class SftpServer:
    """A read past `limit` meets the `fault`: "end" of the file, "drop" of the connection, or "silence"."""

    def __init__(self, folder, keys):
        self.folder, self.port, self.limit, self.fault = folder, 0, None, "end"
        self.host_key, self.user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self.closed_folders, self.connections = set(), set()
        self.delays = []  # seconds, one for each of the next listings
        self.slow_paths = {}  # seconds, for the next look at each
        self.opened = []  # the paths that were opened to write
        self.can_overwrite = True  # by renaming, which is an extension of OpenSSH
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.start()
        self.url = f"sftp://{LOGIN}{HOST}:{self.port}"
        keys.mkdir(parents=True, exist_ok=True)
        self.known_hosts = keys / "known_hosts"
        self.known_hosts.write_bytes(f"[{HOST}]:{self.port} ".encode() + self.host_key.export_public_key())

    def start(self):
        async def listen():
            return await asyncssh.listen(
                HOST,
                self.port,
                server_host_keys=[self.host_key],
                server_factory=lambda: _Logins(self),
                sftp_factory=lambda channel: _Files(channel, self),
                reuse_address=True,
            )

        self._listener = self._do(listen())
        self.port = self._listener.get_port()

    def stop(self):
        async def end():
            self._listener.close()
            for each in list(self.connections):
                each.abort()
                await each.wait_closed()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for each in tasks:
                each.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self._do(end())

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)


class _Logins(asyncssh.SSHServer):
    def __init__(self, site):
        self._site = site

    def connection_made(self, connection):
        self._connection = connection
        self._site.connections.add(connection)

    def connection_lost(self, _):
        self._site.connections.discard(self._connection)

    def password_auth_supported(self):
        return True

    def public_key_auth_supported(self):
        return True

    def validate_password(self, user, password):
        return (user, password) == (USER, PASSWORD)

    def validate_public_key(self, user, key):
        return user == USER and key.public_data == self._site.user_key.public_data


class _Files(asyncssh.SFTPServer):
    def __init__(self, channel, site):
        super().__init__(channel, chroot=bytes(site.folder))
        self._site = site

    async def read(self, file, offset, size):
        limit, fault = self._site.limit, self._site.fault
        if limit is None or offset < limit:
            return super().read(file, offset, size if limit is None else min(size, limit - offset))
        if fault == "drop":
            self.connection.abort()
        elif fault == "silence":
            await self.connection.wait_closed()
        return b""

    async def stat(self, path):
        await asyncio.sleep(self._site.slow_paths.pop(path.decode(), 0))
        return super().stat(path)

    def open(self, path, flags, attributes):
        if flags & asyncssh.FXF_WRITE:
            self._site.opened.append(path.decode())
        return super().open(path, flags, attributes)

    def posix_rename(self, path, to):
        if not self._site.can_overwrite:
            raise asyncssh.SFTPOpUnsupported("Unsupported")
        return super().posix_rename(path, to)

    def scandir(self, path):
        if path.decode() in self._site.closed_folders:
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        if self._site.delays:
            time.sleep(self._site.delays.pop(0))
        return super().scandir(path)


@contextmanager
def ftp_server(folder, certificate=None, has_mlsd=True):
    """With a `limit`, it sends only so many bytes of a file, and says that all went well."""
    site, is_over = SimpleNamespace(folder=folder, limit=None), threading.Event()

    class Files(AbstractedFS):
        def open(self, name, mode):
            if site.limit is not None:
                with super().open(name, mode) as file:
                    (part := folder.parent / "part").write_bytes(file.read(site.limit))
                name = str(part)
            return super().open(name, mode)

    base = TLS_FTPHandler if certificate else FTPHandler

    class Handler(base):
        authorizer, abstracted_fs, auth_failed_timeout = DummyAuthorizer(), Files, 0
        certfile, ssl_context = certificate and str(certificate), None
        tls_control_required = tls_data_required = True
        proto_cmds = {name: each for name, each in base.proto_cmds.items() if has_mlsd or name != "MLSD"}  # noqa: RUF012

    Handler.authorizer.add_user(USER, PASSWORD, str(folder), "elrdfmw")
    server = FTPServer((HOST, 0), Handler, IOLoop())
    site.url = f"{'ftps' if certificate else 'ftp'}://{LOGIN}{HOST}:{server.address[1]}"

    def serve():
        while not is_over.is_set():
            server.ioloop.loop(0.02, blocking=False)
        with suppress(OSError):
            server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield site
    finally:
        is_over.set()
        thread.join()


class Bucket:
    """The bucket of the `s3` fixture."""

    url = "s3://bucket"

    def __init__(self):
        import boto3

        self.client = boto3.client("s3")

    def put(self, name, content):
        self.client.put_object(Bucket="bucket", Key=name, Body=content)

    def read(self, name):
        return self.client.get_object(Bucket="bucket", Key=name)["Body"].read()

    def names(self):
        return sorted(
            each["Key"] for each in self.client.list_objects_v2(Bucket="bucket").get("Contents", ())
        )

    def close(self):
        self.client.close()
