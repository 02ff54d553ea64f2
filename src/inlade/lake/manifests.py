"""The JSON file that says what a staged version holds."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from inlade.errors import StorageError
from inlade.model.feeds import Layout

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    name: str
    origin: tuple[str, ...]
    layout: Layout
    schema: tuple[tuple[str, str], ...]  # each column's name and Arrow type
    rows: int
    checksum: str


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(path: Path, manifest: Manifest) -> None:
    with path.open("x", encoding="ascii") as file:
        json.dump({"format_version": FORMAT_VERSION, **asdict(manifest)}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())


def read_manifest(path: Path) -> Manifest:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise StorageError(
                f"{path} has format version {stored['format_version']}, and this Inlade reads up to "
                f"version {FORMAT_VERSION}. Upgrade Inlade."
            )
        layout = stored["layout"]
        return Manifest(
            stored["name"],
            tuple(stored["origin"]),
            Layout(**{**layout, "columns": tuple(layout["columns"]), "headers": tuple(layout["headers"])}),
            tuple((name, kind) for name, kind in stored["schema"]),
            stored["rows"],
            stored["checksum"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"The manifest {path} is damaged ({error!r}). Load the feed again.") from error
