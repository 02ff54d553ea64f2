"""A hook that a project file names, imported only when it is first needed."""

import inspect
import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from inlade.errors import UsageError
from inlade.project.hook_modules import import_from, is_project_module, without_private_names
from inlade.project.wording import advice


@dataclass(frozen=True)
class HookReference:
    folder: Path
    spec: str  # MODULE:FUNCTION
    # Hooks of one reading of a project share their modules, in each process. A new reading imports them anew.
    reading: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)

    def resolve(self) -> Callable[..., Any]:
        return self._function

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._function(*arguments, **named)

    def __str__(self) -> str:
        return self.spec

    def __reduce__(self) -> tuple[Any, ...]:
        return HookReference, (self.folder, self.spec, self.reading)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        module_name, _, name = self.spec.partition(":")
        module = self._module(module_name)
        if not hasattr(module, name):
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            file = self._shown(getattr(module, "__file__", None) or module_name)
            raise self._error(f"{file} has no function {name}. {advice(name, functions)}")
        function: Callable[..., Any] = getattr(module, name)
        # Calling one of these would not run its body.
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise self._error(f"{name} must be a function, and not an async one.")
        return function

    def _module(self, name: str) -> ModuleType:
        try:
            return import_from(self.folder, self.reading, name)
        except (Exception, SystemExit) as error:
            missing = (
                without_private_names(error.name or "") if isinstance(error, ModuleNotFoundError) else None
            )
            if missing and f"{name}.".startswith(f"{missing}."):
                file = f"{name.replace('.', '/')}.py"
                raise self._error(
                    f"there is no {file} in {self.folder}, nor such a module installed."
                ) from None
            text = error.msg if isinstance(error, SyntaxError) else str(error)
            reason = without_private_names(f"{type(error).__name__}: {text}")
            raise self._error(f"{self._origin(error) or name}: {reason}") from error

    def _origin(self, error: BaseException) -> str | None:
        """The last line that the project's own code reached, or else the line of an installed module."""
        if isinstance(error, SyntaxError) and error.filename and error.filename.endswith(".py"):
            return f"{self._shown(error.filename)}:{error.lineno}"
        steps = list(traceback.walk_tb(error.__traceback__))
        own = [step for step in steps if is_project_module(step[0].f_globals.get("__name__", ""))]
        for frame, line in reversed(own or [step for step in steps if step[0].f_code.co_name == "<module>"]):
            return f"{self._shown(frame.f_code.co_filename)}:{line}"
        return None

    def _shown(self, file: str) -> str:
        return str(Path(file).relative_to(self.folder)) if Path(file).is_relative_to(self.folder) else file

    def _error(self, reason: str) -> UsageError:
        return UsageError(f"The hook {self.spec} cannot be loaded: {reason}")
