"""Imports the hooks that a project names, each when it is first needed.

Each reading of a project gets a private package whose path is the project's folder. Its modules have their
own `__import__`, which looks in that folder first. So `import helpers` works, even within a function,
projects do not see each other's modules, and `sys.path` is left alone.
"""

import builtins
import inspect
import re
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from inlade.errors import UsageError
from inlade.project.paths import from_project
from inlade.project.wording import did_you_mean

_PREFIX = "_inlade_project_"
_MOST_PACKAGES = 32  # so that a process that reads projects for months does not keep them all

_lock = threading.Lock()
_packages: dict[str, "_Package"] = {}
_pinned: dict[str, bytes] = {}


def pin(code: Mapping[str, bytes]) -> None:
    """Use this text for these files for the rest of the process, even if the files change."""
    _pinned.update(code)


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
            file = from_project(self.folder, getattr(module, "__file__", None) or module_name)
            raise self._error(f"{file} has no function {name}. {did_you_mean(name, functions)}")
        function: Callable[..., Any] = getattr(module, name)
        # Calling one of these would not run its body.
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise self._error(f"{name} must be a function, and not an async one.")
        return function

    def _module(self, name: str) -> ModuleType:
        try:
            package_name = _PREFIX + self.reading
            package = _packages.get(package_name) or _Package(package_name, self.folder)
            return import_module(package.full_name(name))
        except (Exception, SystemExit) as error:
            missing = (
                _without_private_names(error.name or "") if isinstance(error, ModuleNotFoundError) else None
            )
            if missing and f"{name}.".startswith(f"{missing}."):
                file = f"{name.replace('.', '/')}.py"
                raise self._error(
                    f"there is no {file} in {self.folder}, nor such a module installed."
                ) from None
            text = error.msg if isinstance(error, SyntaxError) else str(error)
            reason = _without_private_names(f"{type(error).__name__}: {text}")
            raise self._error(f"{self._origin(error) or name}: {reason}") from error

    def _origin(self, error: BaseException) -> str | None:
        """Return the last line that the project's code reached, or else the line of an installed module."""
        if isinstance(error, SyntaxError) and error.filename and error.filename.endswith(".py"):
            return f"{from_project(self.folder, error.filename)}:{error.lineno}"
        steps = list(traceback.walk_tb(error.__traceback__))
        project_steps = [step for step in steps if _is_project_module(step[0].f_globals.get("__name__", ""))]
        for frame, line in reversed(
            project_steps or [step for step in steps if step[0].f_code.co_name == "<module>"]
        ):
            return f"{from_project(self.folder, frame.f_code.co_filename)}:{line}"
        return None

    def _error(self, reason: str) -> UsageError:
        return UsageError(f"The hook {self.spec} cannot be loaded: {reason}")


def _is_project_module(name: str) -> bool:
    return name.startswith(_PREFIX)


def _without_private_names(message: str) -> str:
    return re.sub(rf"{_PREFIX}\w+\.", "", message)


class _Package:
    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._holds = cache(self._search)
        self.builtins = vars(builtins) | {"__import__": self._import}

    def full_name(self, module: str) -> str:
        if not self._holds(module.partition(".")[0]):
            return module
        self._register()
        return f"{self._name}.{module}"

    def _search(self, name: str) -> bool:
        spec = _spec_in(str(self._folder), name)
        if spec is None or spec.loader is not None:
            return spec is not None
        # As in Python, a folder without __init__.py, perhaps of feeds and named csv, hides no module.
        ordinary = find_spec(name)
        return ordinary is None or set(ordinary.submodule_search_locations or ()) == {
            str(self._folder / name)
        }

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level:
            self._register()
        full_name = name if level else self.full_name(name)
        module = builtins.__import__(full_name, globals, locals, fromlist, level)
        if full_name == name or fromlist:
            return module
        return sys.modules[f"{self._name}.{name.partition('.')[0]}"]

    def _register(self) -> None:
        with _lock:
            if _Finder not in sys.meta_path:
                sys.meta_path.insert(0, _Finder)
            if self._name not in sys.modules:
                spec = ModuleSpec(self._name, None, is_package=True)
                spec.submodule_search_locations = [str(self._folder)]
                sys.modules[self._name] = module_from_spec(spec)
            _packages[self._name] = _packages.pop(self._name, self)  # the last is the latest used
            if len(_packages) > _MOST_PACKAGES:
                oldest = next(iter(_packages))
                del _packages[oldest]
                for name in list(sys.modules):
                    if name.partition(".")[0] == oldest:
                        del sys.modules[name]


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode would miss an edit that keeps the file's size and its second.
        return self.source_to_code(
            _pinned[self.path] if self.path in _pinned else self.get_data(self.path), self.path
        )

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _packages[self.name.partition(".")[0]].builtins
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _target: object = None, /) -> ModuleSpec | None:
        return _spec_in(path[0], name) if path and _is_project_module(name) else None


def _spec_in(folder: str, name: str) -> ModuleSpec | None:
    stem = Path(folder, name.rpartition(".")[2])
    for file in (path for path in (str(stem / "__init__.py"), f"{stem}.py") if path in _pinned):
        return spec_from_file_location(name, file, loader=_Loader(name, file))
    # A new finder each time, as one remembers the folder's listing.
    return FileFinder(folder, (_Loader, [".py"])).find_spec(name)
