"""Times one whole process, start-up included."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.options import BenchmarkError

STOPWATCH = Path(__file__).with_name("stopwatch.py")
NO_TELEMETRY = {
    "SLING_DISABLE_TELEMETRY": "true",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int  # of the largest process, not counting the database server
    cpu_seconds: float  # likewise without the server's


def measure(command: Sequence[str | Path], folder: Path, status: int = 0) -> Measurement:
    """Run the command in a bare environment, in the folder as its home. It must exit with `status`."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # never listens: whatever calls home is refused at once
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "DLT_DATA_DIR": str(folder / "dlt"),
            "LANG": "C.UTF-8",
            "HTTPS_PROXY": proxy,
            "HTTP_PROXY": proxy,
            **NO_TELEMETRY,
        }
        done = subprocess.run(
            [sys.executable, "-I", "-S", STOPWATCH, *command],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode or done.stdout.split()[-1] != str(status):
        raise BenchmarkError(f"{Path(command[0]).name} failed:\n{done.stderr[-4000:]}")
    seconds, cpu_seconds, peak_bytes, _ = done.stdout.split()
    return Measurement(float(seconds), int(peak_bytes), float(cpu_seconds))
