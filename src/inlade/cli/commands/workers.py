"""`inlade worker`, and `inlade serve`, which adds the console and the REST API."""

from pathlib import Path

import click

from inlade.cli.options import log_format_option, project_option, slots_option
from inlade.project.location import find_project
from inlade.web.settings import DEFAULT_PORT, DEFAULT_UPLOAD_MB, Settings

port_option = click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    help=f"The console's port; 0 takes a free one. Default: {DEFAULT_PORT}.",
)


@click.command()
@slots_option
@log_format_option
@project_option
def worker(slots: int | None, log_format: str, project: Path | None) -> None:
    """Fire the project's schedules, watch its hot folders, and take the jobs of its runs, until stopped.

    Edits of the project are taken up as it goes. Workers on several machines share the project's `state` and
    `lake`. SIGTERM or Ctrl-C lets the jobs in hand finish; a second one ends the worker at once, and its jobs
    move to another.
    """
    from inlade.cli.server import work_until_stopped

    work_until_stopped(find_project(project), slots, log_format)


def _host_names(_context: click.Context, _option: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if set(name) & set("/:*, "):
            raise click.BadParameter(
                f"{name!r} is no host name. Give one such as imports.example.org, with no port."
            )
    return names


@click.command()
@port_option
@click.option(
    "--host",
    metavar="ADDRESS",
    default=Settings.host,
    help="Listen on this address, such as `0.0.0.0` for all. Default: `127.0.0.1`.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    callback=_host_names,
    help="Also answer requests for this host name; repeatable.",
)
@click.option(
    "--proxy",
    "proxies",
    metavar="ADDRESS",
    multiple=True,
    help="Believe `X-Forwarded-For` and `X-Forwarded-Proto` from this address or network; repeatable.",
)
@click.option(
    "--max-upload",
    metavar="MB",
    type=click.IntRange(min=1),
    default=DEFAULT_UPLOAD_MB,
    help=f"Refuse larger uploads. Default: {DEFAULT_UPLOAD_MB}.",
)
@slots_option
@log_format_option
@project_option
def serve(
    port: int,
    host: str,
    allowed_hosts: tuple[str, ...],
    proxies: tuple[str, ...],
    max_upload: int,
    slots: int | None,
    log_format: str,
    project: Path | None,
) -> None:
    """Be a worker, and serve the console and the REST API, until stopped.

    Until an admin can log in, each start prints a one-time link that makes one.
    """
    from inlade.cli.server import serve_until_stopped
    from inlade.web.server import Server

    path = find_project(project)
    settings = Settings(
        host=host, port=port, allowed_hosts=allowed_hosts, proxies=proxies, upload_mb=max_upload
    )
    serve_until_stopped(path, Server(settings), slots, log_format)
