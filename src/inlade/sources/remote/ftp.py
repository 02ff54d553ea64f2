"""Reads over FTP and FTPS.

fsspec's own class would accept any certificate, and take a failed listing for an empty one.
"""

import ftplib
import posixpath
import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fsspec.implementations.ftp import FTPFileSystem

_UNKNOWN_COMMAND = ("500", "502")
_KINDS = {"dir": "directory", "file": "file"}


class _SecureFtp(ftplib.FTP_TLS):
    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        """Most servers want the data connection to resume the control connection's TLS session."""
        plain, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        return self.context.wrap_socket(plain, server_hostname=self.host, session=self.sock.session), size


class Ftp(FTPFileSystem):  # type: ignore[misc]
    def _connect(self) -> None:
        self.ftp = _SecureFtp(context=ssl.create_default_context()) if self.tls else ftplib.FTP()
        try:
            self.ftp.connect(self.host, self.port, self.timeout)
            self.ftp.login(*self.cred)
        except BaseException:
            self.ftp.close()
            raise

    def info(self, path: str) -> dict[str, Any]:
        """Ask about the file itself, as the times in a listing may lack seconds or the year."""
        with suppress(ftplib.error_perm):
            self.ftp.cwd(path)
            return {"name": path, "type": "directory"}
        self.ftp.voidcmd("TYPE I")
        try:
            details: dict[str, Any] = {"name": path, "type": "file", "size": self.ftp.size(path)}
        except ftplib.error_perm as error:
            if str(error).startswith(_UNKNOWN_COMMAND):
                raise
            raise FileNotFoundError(str(error)) from None
        with suppress(ftplib.error_perm, ValueError):
            time = self.ftp.voidcmd(f"MDTM {path}")[4:18]
            details["mtime"] = datetime.strptime(time, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        return details

    def ls(self, path: str, detail: bool = True) -> list[dict[str, Any]]:
        """List names and types only."""
        try:
            self.ftp.cwd(path)  # A path after LIST would be taken for a glob.
        except ftplib.error_perm as error:
            raise FileNotFoundError(str(error)) from None
        try:
            kinds = {name: facts.get("type", "file").lower() for name, facts in self.ftp.mlsd()}
        except ftplib.error_perm as error:
            if not str(error).startswith(_UNKNOWN_COMMAND):
                raise
            kinds = self._list_without_mlsd()
        return [
            {"name": posixpath.join(path, name), "type": _KINDS.get(kind, "link")}
            for name, kind in kinds.items()
            if name not in (".", "..") and kind not in ("cdir", "pdir")
        ]

    def get_file(self, path: str, copy: str) -> None:
        with Path(copy).open("wb") as file:
            self.ftp.retrbinary(f"RETR {path}", file.write, self.blocksize)

    def close(self) -> None:
        self.ftp.close()

    def __del__(self) -> None:
        """Do nothing: the connection is closed by `close`."""

    def _list_without_mlsd(self) -> dict[str, str]:
        """LIST has no standard form, so the names come from NLST."""
        kinds, here = dict.fromkeys(map(posixpath.basename, self.ftp.nlst()), "file"), self.ftp.pwd()
        for name in kinds:
            with suppress(ftplib.error_perm):
                self.ftp.cwd(posixpath.join(here, name))
                kinds[name] = "dir"
        return kinds
