"""Keeps a lake at an fsspec URL. Versions are written and read through a folder on this machine."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from inlade.errors import FeedError, StorageError, UsageError
from inlade.lake.stores import MANIFEST, draft_name, numbers_among, prepare_lake, version_folder
from inlade.model.plugins import requires_extra

_CLAIM = ".claimed"  # holds the time at which the version's number was taken
_SFTP = re.compile(r"(?:^|::)(sftp|ssh)://")


def open_url(url: str) -> tuple[Any, str]:
    """Return the file system and the path in it. SFTP host keys are checked, which fsspec would not do."""
    if not (sftp := _SFTP.search(url)):
        files, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)
        return files, path
    with requires_extra("sftp", "A lake on an SFTP server"):
        import sshfs  # noqa: F401 (without it, fsspec falls back on a client with other options)

        from inlade.sources.remote.sftp import checking_host_key

    server = urlsplit(url[sftp.start(1) :])
    host, port = str(server.hostname), server.port or 22
    known_hosts = fsspec.config.conf.get("sftp", {}).get("known_hosts")
    with checking_host_key(host, port, known_hosts, "$FSSPEC_SFTP_KNOWN_HOSTS") as known:
        files, path = fsspec.core.url_to_fs(
            url, skip_instance_cache=True, **{sftp[1]: {"known_hosts": known}}
        )
    return files, path


class RemoteStore:
    """Object stores cannot rename a folder, so here a version exists from the moment its manifest does."""

    def __init__(self, url: str, cache: Path) -> None:
        self.address = re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", url).partition("?")[0].rstrip("/")
        self.drafts = cache
        with self._storage_errors():
            try:
                self._files, root = open_url(url)
            except (ImportError, ValueError) as error:
                advice = " Install inlade[s3]." if url.startswith("s3") else ""
                raise UsageError(f"The lake {self.address} cannot be used: {error}.{advice}") from error
        self._files.dircache.use_listings_cache = False  # other processes publish too
        self._root = root.rstrip("/")
        self._is_sftp = bool(_SFTP.match(url))

    def prepare(self) -> None:
        """Create the lake's folder as a private one. In an object store, its policy decides who reads."""
        if isinstance(self._files, LocalFileSystem):
            prepare_lake(Path(self._root))
        elif self._is_sftp and self._root:
            with self._storage_errors():
                self._files.makedirs(self._root, exist_ok=True, permissions=0o700)

    def names(self, folder: str) -> list[str]:
        with self._storage_errors(), suppress(FileNotFoundError):
            paths = self._files.ls(self._at(folder), detail=False)
            return [path.rstrip("/").rpartition("/")[2] for path in paths]
        return []

    def read(self, path: str) -> bytes | None:
        with self._storage_errors(), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._at(path)))
        return None

    def write(self, path: str, content: bytes) -> None:
        folder = self._at(path).rpartition("/")[0]
        with self._storage_errors():
            self._files.makedirs(folder, exist_ok=True)
            self._files.pipe_file(self._at(path), content)

    def local(self, path: str) -> Path:
        copy = self.drafts / path
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            partial = copy.with_name(draft_name())
            with self._storage_errors():
                self._files.get_file(self._at(path), str(partial))
            partial.replace(copy)
        return copy

    def put(self, path: str) -> None:
        """Upload this machine's copy of the file at that path."""
        with self._storage_errors():
            self._files.makedirs(self._at(path).rpartition("/")[0], exist_ok=True)
            self._files.put_file(str(self.drafts / path), self._at(path))

    def files_under(self, path: str) -> list[str]:
        with self._storage_errors():
            return [file.removeprefix(f"{self._root}/") for file in self._files.find(self._at(path))]

    def move_all(self, folder: str, to: str) -> None:
        if self.files_under(folder):
            with self._storage_errors():
                self._files.mv(self._at(folder), self._at(to), recursive=True)

    def remove_all(self, folder: str) -> None:
        with self._storage_errors(), suppress(FileNotFoundError):
            self._files.rm(self._at(folder), recursive=True)

    def publish(self, draft: Path, folder: str) -> int:
        with self._storage_errors():
            number = self._claim(folder)
        for file in sorted(draft.iterdir(), key=lambda file: file.name == MANIFEST):
            self.add(file, f"{version_folder(folder, number)}/{file.name}")
        (self.drafts / folder).mkdir(exist_ok=True)
        draft.rename(self.drafts / version_folder(folder, number))
        return number

    def share(self, path: str, file: Path) -> bool:
        file.unlink()
        return True

    def add(self, file: Path, path: str) -> None:
        """Only a manifest must appear atomically, as no reader knows of the other files before it."""
        folder, _, name = self._at(path).rpartition("/")
        with self._storage_errors():
            if name == MANIFEST:
                self._files.put_file(str(file), f"{folder}/.manifest")
                self._files.mv(f"{folder}/.manifest", f"{folder}/{MANIFEST}")
            else:
                self._files.put_file(str(file), f"{folder}/{name}")

    def discard(self, path: str) -> None:
        with self._storage_errors(), suppress(FileNotFoundError):
            if not self._files.isdir(self._at(path)):
                self._files.rm_file(self._at(path))
            elif not self.names(path):
                self._files.rmdir(self._at(path))

    def changed_at(self, folder: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat((self.read(f"{folder}/{_CLAIM}") or b"").decode())
        return datetime.now(UTC)  # it is being claimed

    def remove(self, folder: str) -> None:
        with self._storage_errors():
            names = sorted(self.names(folder), key=lambda name: (name != MANIFEST, name == _CLAIM))
            for name in names:
                self._files.rm_file(self._at(f"{folder}/{name}"))
            if self._files.isdir(self._at(folder)):
                self._files.rmdir(self._at(folder))

    def _claim(self, folder: str) -> int:
        number = max(numbers_among(self.names(folder)), default=0)
        while True:
            number += 1
            version, now = self._at(version_folder(folder, number)), datetime.now(UTC)
            self._files.makedirs(version, exist_ok=True)
            with suppress(FileExistsError):
                self._files.pipe_file(f"{version}/{_CLAIM}", now.isoformat().encode(), mode="create")
                return number

    def _at(self, path: str) -> str:
        return f"{self._root}/{path}".rstrip("/")

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (StorageError, UsageError):
            raise
        except FeedError as error:  # the host key was refused
            raise StorageError(f"Cannot use the lake {self.address}. {error}") from error
        except Exception as error:  # each file system has errors of its own
            raise StorageError(
                f"Cannot use the lake {self.address}: {type(error).__name__}: {error}. "
                "Check its address, its credentials and its free space."
            ) from error
