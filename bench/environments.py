"""Builds the two environments under .bench/: Inlade as users install it, and its peers."""

import subprocess
import sys
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
FOLDER = CHECKOUT / ".bench"
PEERS = CHECKOUT / "bench" / "peers"


@cache
def inlade_environment() -> Path:
    """The checkout as it is now, built afresh, with only what it needs to run."""
    lock = CHECKOUT / "requirements.lock"
    return _environment(
        "inlade", "--constraint", lock, "--reinstall-package", "inlade", f"{CHECKOUT}[excel,mysql]"
    )


@cache
def peers_environment() -> Path:
    return _environment("peers", "--requirement", PEERS / "requirements.txt")


def _environment(name: str, *requirements: str | Path) -> Path:
    folder = FOLDER / name
    print(f"Setting up {folder.relative_to(CHECKOUT)}", file=sys.stderr)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    if not (folder / "bin" / "python").exists():
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--python", folder, *requirements], check=True)
    subprocess.run([folder / "bin" / "python", "-m", "compileall", "-qq", folder / "lib"], check=False)
    return folder
