"""How soon the console answers for the pages of a large run."""

import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from bench.environments import inlade_environment
from bench.markdown import table
from bench.options import BenchmarkError, Options
from bench.projects import Trial, plan_project
from bench.stock.shops import postgres_shop

ROWS = 1_000_000
METHODS = (Trial("pages"),)
PASSWORD = "for-the-benchmark"
SCHEMA = "create table item (code text primary key, name text, qty int, price numeric(9, 2))"


def run(options: Options) -> str:
    size = options.rows[0] if options.rows else ROWS
    pages = {  # each with a text that it must hold
        "the run": ("/runs/2", f"{size:,}"),
        "the first page of its changes": ("/runs/2/changes", "K1<"),
        "the last": (f"/runs/2/changes?page={size // 50}", f"K{size - 1}<"),
        "the first page of as many rejects": ("/runs/3/imports/0/rejects", "K1<"),
        "a search by key in all three runs": (f"/search?key=K{size // 2}", "Run 1"),
    }
    imports = {"items": {"from": "feed.csv", "into": "shop.item"}}
    with postgres_shop() as shop, plan_project(shop, SCHEMA, imports) as folder:
        for qty in ("1", "2", "many"):
            lines = (f"K{n},Item {n},{qty},{n % 9000}.50\n" for n in range(size))
            (folder / "feed.csv").write_text("code,name,qty,price\n" + "".join(lines))
            _inlade(folder, "run", "all")
        _inlade(folder, "users", "add", "bench", "--role", "viewer", "--password-stdin", sent=PASSWORD)
        with serving(folder) as seconds_for:
            times = {
                name: [seconds_for(*page) for _ in range(1 + options.rounds)] for name, page in pages.items()
            }
    rows = [[name, f"{first:.2f}", f"{median(later):.2f}"] for name, (first, *later) in times.items()]
    header = ["page", "first request, s", "later, s"]
    return "\n\n".join([f"## The console, on runs of {size:,} rows", table(header, rows)])


@contextmanager
def serving(folder: Path, token: str = "") -> Iterator:
    """Serve the console, and yield a function that times a page. The API's routes need the token."""
    command = [inlade_environment() / "bin" / "inlade", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, env={}, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            time.sleep(5)  # its worker is still starting
            client = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
            )
            client.open(f"{url}/login", f"name=bench&password={PASSWORD}".encode()).close()

            def seconds_for(path: str, wanted: str) -> float:
                is_api = path.startswith(("/api/", "/metrics"))
                request = urllib.request.Request(
                    url + path, headers={"Authorization": f"Bearer {token}"} if is_api else {}
                )
                start = time.perf_counter()
                with client.open(request) as response:
                    if wanted not in response.read().decode():
                        raise BenchmarkError(f"The page {path} lacks {wanted}.")
                return time.perf_counter() - start

            yield seconds_for
        finally:
            server.terminate()


def _inlade(folder: Path, *arguments: str, sent: str = "") -> None:
    command = [inlade_environment() / "bin" / "inlade", *arguments]
    subprocess.run(command, cwd=folder, env={}, input=sent, text=True, capture_output=True, check=False)
