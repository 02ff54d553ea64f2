"""`inlade rejects`: lists, saves and dismisses the open rejects of incremental imports."""

from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.errors import exit_status, explain_imports
from inlade.cli.options import alias_option, json_option, project_option
from inlade.cli.render import results
from inlade.model.results import OpenRejectPage, RunResult, json_fields
from inlade.project.location import find_project


@click.command()
@click.argument("name", required=False)
@click.option(
    "--rows",
    metavar="N",
    type=click.IntRange(min=1),
    help="List the first N. Default: 20, or all with `--json`.",
)
@click.option(
    "--save",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write them all as a rejects file, to mend and load with `inlade run NAME --from FILE`.",
)
@click.option("--dismiss", "ids", metavar="ID", multiple=True, help="Take this one off the list. Repeatable.")
@click.option("--dismiss-all", is_flag=True, help="Take them all off the list.")
@project_option
@alias_option
@json_option
def rejects(
    name: str | None,
    rows: int | None,
    save: Path | None,
    ids: tuple[str, ...],
    dismiss_all: bool,
    project: Path | None,
    alias: str | None,
    as_json: bool,
) -> int:
    """List, save or dismiss the open rejects of an incremental import.

    A rejected row stays open until a later row of its key loads. Without NAME, each import's are counted.
    A dismissal is a run, which can be undone.
    """
    from inlade.project.reader import read_valid_project
    from inlade.runs import open_rejects

    asked = sum(map(bool, (rows, save, ids, dismiss_all)))
    if asked > 1:
        raise click.UsageError("Give only one of --rows, --save, --dismiss and --dismiss-all.")
    if asked and name is None:
        raise click.UsageError("Name the import whose rejects are meant.")
    project_file = read_valid_project(path := find_project(project))
    if name is None:
        names = open_rejects.incremental_imports(project_file)
        pages = [open_rejects.list_rejects(project_file, name, alias, limit=0) for name in names]
        _print_counts(pages, as_json)
    elif ids or dismiss_all:
        return _report_dismissal(open_rejects.dismiss(path, project_file, name, alias, ids or None), as_json)
    elif save:
        count = open_rejects.save_rejects_file(project_file, name, alias, save)
        message = f"Saved {results.counted(count, 'open reject')} in {save}." if count else _no_rejects(name)
        saved = {"name": name, "open": count, "file": str(save) if count else None}
        terminal.out_result(as_json, saved, message)
    else:
        limit = rows or (None if as_json else terminal.SCREENFUL)
        page = open_rejects.list_rejects(project_file, name, alias, limit=limit)
        if as_json:
            terminal.out_json(json_fields(page))
        else:
            terminal.out(*_listing(page))
    return 0


def _print_counts(pages: list[OpenRejectPage], as_json: bool) -> None:
    if as_json:
        terminal.out_json([{"name": page.name, "open": page.open} for page in pages])
    elif pages:
        rows = [[terminal.printable(page.name), f"{page.open:,}"] for page in pages]
        terminal.out(*terminal.format_table(["import", "open"], rows, right=["open"]))
    else:
        terminal.out("No import is incremental.")


def _no_rejects(name: str) -> str:
    return f"{terminal.printable(name)} has no open rejects."


def _listing(page: OpenRejectPage) -> list[str]:
    if not page.open:
        return [_no_rejects(page.name)]
    rows = [
        [
            reject.id,
            terminal.printable(terminal.cut(", ".join(reject.cells.values()), results.VALUE_LENGTH)),
            terminal.printable(terminal.cut(f"{Path(reject.file).name}:{reject.line}", 64)),
            terminal.printable(reject.column or ""),
            terminal.printable(terminal.cut(reject.reason, 400))
            + " (tried again in each run)" * reject.waits,
        ]
        for reject in page.rejects
    ]
    lines = [f"{terminal.printable(page.name)} has {results.counted(page.open, 'open reject')}", ""]
    lines += terminal.format_table(["id", "row", "at", "column", "reason"], rows)
    if others := page.open - len(rows):
        lines.append(f"  and {others:,} more, which --rows lists")
    return lines


def _report_dismissal(result: RunResult, as_json: bool) -> int:
    (dismissal,) = result.imports
    dismissed = f"{results.counted(dismissal.skipped, 'reject')} of {terminal.printable(dismissal.name)}"
    message = f"Run {result.run} dismissed {dismissed}, which leaves {dismissal.open_rejects or 0:,} open."
    terminal.out_result(as_json, result.to_dict(), "" if dismissal.error else message)
    explain_imports(result)
    return exit_status(result.status)
