"""`inlade demo`: loads two days of feeds into a small shop."""

import logging
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

import inlade
from inlade.cli import terminal
from inlade.cli.commands.workers import port_option
from inlade.cli.options import json_option
from inlade.cli.render import results
from inlade.model.results import RunResult
from inlade.web.settings import Settings

if TYPE_CHECKING:
    from inlade.web.services.context import ConsoleContext

FOLDER = "inlade-demo"
SHOP = f"{FOLDER}/shop.db"

DAYS = (
    ("monday", "On Monday, three feeds fill the empty shop. Warehouse codes become foreign keys."),
    ("tuesday", "On Tuesday, all the stock comes again. Only what differs is written; two rows are bad."),
)


@click.command()
@click.option("--serve", is_flag=True, help="Instead, build a project with a history, and serve its console.")
@port_option
@json_option
def demo(serve: bool, port: int, as_json: bool) -> None:
    """Build a small shop in SQLite and load two days of feeds.

    The shop and its feeds go in `./inlade-demo`, and start afresh each time. The two loads are recorded
    in the history like any other.
    """
    if serve:
        _serve(port)
    from inlade.cli.demo.shop import build_shop

    build_shop(Path(FOLDER))
    if as_json:
        terminal.out_json([_load(day).to_dict(details=True) for day, _ in DAYS])
        return
    program = terminal.printable(_program())
    terminal.out(f"Built a shop in {SHOP}, with the tables warehouse, product and stock_level.")
    for day, story in DAYS:
        terminal.out("", story, "", click.style(f"$ {program} load {FOLDER}/{day} --into {SHOP}", fg="cyan"))
        result = _load(day)
        terminal.out(*results.summary(result, changes=day == "tuesday"))
    terminal.out(
        "",
        terminal.bold("Try next"),
        "  # See what Wednesday's feed would change, then load it.",
        f"  {program} load {FOLDER}/wednesday --into {SHOP} --dry-run",
        f"  {program} load {FOLDER}/wednesday --into {SHOP}",
        "  # Look back.",
        f"  {program} runs",
        f"  {program} show {result.run}",
        f"  # `{program} demo --serve` opens a larger shop in the console.",
    )


def _serve(port: int) -> NoReturn:
    from inlade.cli.demo.project import build_project, make_history
    from inlade.cli.server import serve_until_stopped
    from inlade.web.server import Server

    def prepare(console: "ConsoleContext") -> None:
        (journal := logging.getLogger("inlade.journal")).disabled = True
        make_history(console)
        journal.disabled = False
        terminal.out(
            f"To try an upload, send {FOLDER}/shop/stock-count.csv to the import stock. Ctrl-C stops."
        )

    server, path = Server(Settings(port=port)), build_project(Path(FOLDER))
    terminal.out(f"Built a project in {FOLDER}/shop. Loading five nights of feeds...")
    os.environ["INLADE_HOME"] = str(path.parent / ".inlade")  # apart from any real runs and users
    serve_until_stopped(path, server, prepare=prepare)


def _load(day: str) -> RunResult:
    result = inlade.load([f"{FOLDER}/{day}"], into=SHOP)
    result.raise_for_status()
    return result


def _program() -> str:
    """Return what a user must type to run this same program, which may not be on the path."""
    import shutil

    started = Path(sys.argv[0])
    on_path = shutil.which("inlade")
    if on_path and started.resolve() == Path(on_path).resolve():
        return "inlade"
    if started.name == "__main__.py":
        return shlex.join([sys.executable, "-m", "inlade"])
    return shlex.quote(sys.argv[0])
