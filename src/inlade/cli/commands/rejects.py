"""`inlade rejects`: lists, saves and dismisses the open rejects of incremental imports."""

from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.errors import exit_status, explain_imports
from inlade.cli.options import alias_option, debug_option, json_option, project_option
from inlade.cli.render import results
from inlade.model.results import OpenRejectPage, RunResult, json_fields

SCREENFUL = 20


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
@debug_option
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
    from inlade.project.location import find_project
    from inlade.project.reader import read_sound_project
    from inlade.runs import open_rejects

    asked = sum(map(bool, (rows, save, ids, dismiss_all)))
    if asked > 1:
        raise click.UsageError("Give only one of --rows, --save, --dismiss and --dismiss-all.")
    if asked and name is None:
        raise click.UsageError("Name the import whose rejects are meant.")
    read = read_sound_project(path := find_project(project))
    if name is None:
        names = open_rejects.incremental_imports(read)
        counts = {own: open_rejects.list_rejects(read, own, alias, limit=0).open for own in names}
        table = [[terminal.printable(own), f"{count:,}"] for own, count in counts.items()]
        lines = (
            terminal.format_table(["import", "open"], table, right=["open"])
            if table
            else ["No import is incremental."]
        )
        _print([{"name": own, "open": count} for own, count in counts.items()], lines, as_json)
    elif ids or dismiss_all:
        return _report_dismissal(open_rejects.dismiss(path, read, name, alias, ids or None), as_json)
    elif save:
        count = open_rejects.save_rejects_file(read, name, alias, save)
        said = f"Saved {results.counted(count, 'open reject')} in {save}." if count else _none(name)
        _print({"name": name, "open": count, "file": str(save) if count else None}, [said], as_json)
    else:
        page = open_rejects.list_rejects(read, name, alias, limit=rows or (None if as_json else SCREENFUL))
        _print(json_fields(page), _listing(page), as_json)
    return 0


def _print(content: object, lines: list[str], as_json: bool) -> None:
    if as_json:
        terminal.out_json(content)
    else:
        terminal.out(*lines)


def _none(name: str) -> str:
    return f"{terminal.printable(name)} has no open rejects."


def _listing(page: OpenRejectPage) -> list[str]:
    if not page.open:
        return [_none(page.name)]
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
    (own,) = result.imports
    dismissed = f"{results.counted(own.skipped, 'reject')} of {terminal.printable(own.name)}"
    said = f"Run {result.run} dismissed {dismissed}, which leaves {own.open_rejects or 0:,} open."
    _print(result.to_dict(), [] if own.error else [said], as_json)
    explain_imports(result)
    return exit_status(result.status)
