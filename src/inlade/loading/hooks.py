"""Calls users' hooks, and says where one went wrong."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from inlade.errors import GuardError, HookError, Reject
from inlade.loading.context import RunContext
from inlade.loading.tally import Tally
from inlade.model.definitions import Hooks
from inlade.model.hooks import HookContext
from inlade.model.results import Change, ImportResult, ResultOfTables, by_table

Hook = Callable[..., Any]


def context_for(
    run: RunContext, tally: Tally, connection: str | None, with_result: bool = True
) -> HookContext:
    def changes(table: str | None) -> Iterator[Change]:
        wanted = tally.table if table is None else _written_table(tally, table)
        for change_set in tally.change_sets:
            if str(change_set.subject.table) == wanted or (change_set.subject.by_lines and table is None):
                for part in change_set.parts:
                    yield from change_set.changes(part)

    result = tally.result() if with_result else None
    levels = by_level([result]) if result and tally.descendants else ()
    return HookContext(
        run=run.number,
        name=tally.name,
        table=tally.table,
        dry_run=run.dry_run,
        undo=run.is_undo,
        alias=run.alias,
        connection=connection,
        connections=run.urls,
        result=levels[0] if levels else result,
        results=levels,
        _changes=changes,
        execution_context=run.execution_context or run.number,
    )


def by_level(results: Iterable[ImportResult]) -> tuple[ImportResult, ...]:
    """Split the results of documents, whose levels have names of their own, and leave those of ImpEx."""
    levels: list[ImportResult] = []
    for result in results:
        has_children = isinstance(result, ResultOfTables) and result.has_children
        levels += by_table([result]) if has_children else [result]
    return tuple(levels)


def _written_table(tally: Tally, name: str) -> str:
    """Return the table as change sets spell it. Its schema may be left out."""
    levels = tally.tables.values() or (tally, *tally.descendants.values())
    tables = list(dict.fromkeys(level.table for level in levels))
    alike = [table for table in tables if name.lower() in (table.lower(), table.lower().rpartition(".")[2])]
    if name not in tables and len(alike) != 1:
        raise ValueError(f"{name!r} is not one of the tables of {tally.name}: {', '.join(tables)}")
    return name if name in tables else alike[0]


def resolved(hook: Hook) -> Hook:
    """Return the hook's function. A project only names its hooks, so this may import a module."""
    function: Hook = hook.resolve() if hasattr(hook, "resolve") else hook
    return function


def resolve_all(hooks: Hooks) -> None:
    """Raise if one of an import's hooks cannot be imported."""
    for hook in filter(None, vars(hooks).values()):
        resolved(hook)


def with_context(hook: Hook, context: HookContext) -> Hook:
    """Pass the context to a row hook, if that takes a second parameter."""
    function = resolved(hook)
    parameters = inspect.signature(function).parameters.values()
    wanted = sum(
        parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        for parameter in parameters
    )
    return (lambda rows: function(rows, context)) if wanted > 1 else function


def call(hook: Hook | None, context: HookContext) -> None:
    if hook is None:
        return
    function = resolved(hook)
    try:
        function(context)
    except Reject as refusal:
        raise GuardError(f"The hook {hook} refused: {refusal}") from refusal
    except (Exception, SystemExit) as error:
        raise failure(hook, error) from error


def failure(hook: Hook, error: BaseException, rows: str = "") -> HookError:
    """Return an error that names the last line that was reached in the hook's own file."""
    hook_file = getattr(getattr(inspect.unwrap(resolved(hook)), "__code__", None), "co_filename", None)
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((outer for outer in reversed(frames) if outer.filename == hook_file), None)
    place = f"\n  {Path(frame.filename).name}:{frame.lineno}: {frame.line}" if frame else ""
    return HookError(f"The hook {hook} raised {type(error).__name__}{rows and f' on {rows}'}: {error}{place}")
