"""Calls users' hooks, and says where one went wrong."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from inlade.errors import GuardError, HookError, Reject
from inlade.loading.context import RunContext
from inlade.loading.tally import Tally
from inlade.model.definitions import Hooks
from inlade.model.hooks import HookContext
from inlade.model.results import Change

Hook = Callable[..., Any]


def context_for(
    run: RunContext, tally: Tally, connection: str | None, with_result: bool = True
) -> HookContext:
    def changes() -> Iterator[Change]:
        for change_set in tally.change_sets:
            if str(change_set.subject.table) == tally.table or change_set.subject.by_lines:
                for part in change_set.parts:
                    yield from change_set.changes(part)

    result = tally.result() if with_result else None
    return HookContext(
        run=run.number,
        name=tally.name,
        table=tally.table,
        dry_run=run.dry_run,
        undo=run.is_undo,
        alias=run.alias,
        connection=connection,
        connections=run.urls,
        result=result,
        _changes=changes,
        execution_context=run.execution_context or run.number,
    )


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
