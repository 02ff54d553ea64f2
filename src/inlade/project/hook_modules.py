"""Importing the Python files of a project's folder, apart from those of any other project or reading.

Each reading gets a private package whose path is the folder. Its modules have their own `__import__`, which
looks in the folder first, so `import helpers` works, even within a function, and `sys.path` is left alone.
"""

import builtins
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

_PREFIX = "_inlade_project_"
_MOST_PACKAGES = 32  # so that a process that reads projects for months does not keep them all

_lock = threading.Lock()
_packages: dict[str, "_Package"] = {}
_pinned: dict[str, bytes] = {}


def pin(code: Mapping[str, bytes]) -> None:
    """For the rest of this process, these files have this text, whatever becomes of them."""
    _pinned.update(code)


def import_from(folder: Path, reading: str, module: str) -> ModuleType:
    """The folder's module of that name, or else the one that Python finds."""
    name = f"{_PREFIX}{reading}"
    package = _packages.get(name) or _Package(name, folder)
    return import_module(package.full_name(module))


def is_project_module(name: str) -> bool:
    return name.startswith(_PREFIX)


def without_private_names(message: str) -> str:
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
        return _spec_in(path[0], name) if path and is_project_module(name) else None


def _spec_in(folder: str, name: str) -> ModuleSpec | None:
    stem = Path(folder, name.rpartition(".")[2])
    for file in (each for each in (str(stem / "__init__.py"), f"{stem}.py") if each in _pinned):
        return spec_from_file_location(name, file, loader=_Loader(name, file))
    # A new finder each time, as one remembers the folder's listing.
    return FileFinder(folder, (_Loader, [".py"])).find_spec(name)
