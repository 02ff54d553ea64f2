"""Notes of the versions that a run, or the run after its undo, needs. `inlade clean` keeps them."""

import json
from pathlib import Path

from inlade.formats.replacing import replacing
from inlade.loading.context import RunContext
from inlade.mapping.workspace import storage_errors

FORMAT = 1
_FOLDER = "pins"


def pin(run: RunContext, feed: str, number: int) -> None:
    """Keep this version of the feed, and all after it."""
    with storage_errors(), replacing(run.folder / _FOLDER / f"{run.serial('pin'):06}.json") as file:
        file.write(json.dumps({"format": FORMAT, "feed": feed, "number": number}).encode())


def pins_in(run_folder: Path) -> list[tuple[str, int]]:
    with storage_errors():
        stored = [json.loads(path.read_bytes()) for path in run_folder.glob(f"**/{_FOLDER}/*.json")]
    return [(each["feed"], each["number"]) for each in stored]
