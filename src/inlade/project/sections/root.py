"""Reads the top level of a project file, and the files that it includes."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import SkipValidation, ValidationError

from inlade.model.plans import DEFAULT_LEASE
from inlade.model.safe_text import shown
from inlade.model.sources import DEFAULT_RETENTION
from inlade.project.definitions import Keys, Place, Problem
from inlade.project.paths import absolute_pattern, is_glob
from inlade.project.sections.connections import ConnectionEntry
from inlade.project.sections.exports import ExportShape
from inlade.project.sections.identities import IdentityShape
from inlade.project.sections.impex import ImpexShape
from inlade.project.sections.imports import ImportShape
from inlade.project.sections.notices import NoticeShape
from inlade.project.sections.plans import PlanShape
from inlade.project.sections.sources import SourceShape
from inlade.project.storage import state_url
from inlade.project.yaml import values
from inlade.project.yaml.base_model import Map, Shape, about, newer_version, problem_at, problems_of
from inlade.project.yaml.document import Document, Scalar, Tree, read_document
from inlade.project.yaml.syntax import UnreadableError
from inlade.project.yaml.values import STRING, ReadBy, Text, one_or_list

VERSION = 1
OWN_KEY_PREFIX = "x-"  # such keys at the top are the user's own, to hold anchors
_MOST_FILES = 1000
_SHORTEST_LEASE = 2


def _version(value: Tree) -> int:
    return int(values.matching(value, str(VERSION), f"the number {VERSION}")[0])


def _patterns(value: Tree) -> tuple[str, ...]:
    if isinstance(value, Scalar) and value.is_missing:
        return ()
    return tuple(map(values.text, values.items(value)))


def _lease(value: Tree) -> float:
    if (seconds := values.seconds(value)) < _SHORTEST_LEASE:
        raise ValueError(f"takes at least {_SHORTEST_LEASE} seconds.")
    return seconds


class FileShape(Shape):
    """An Inlade project, or a file that one includes."""

    version: Annotated[int, ReadBy(_version, {"const": VERSION})] | None = about(
        "The version of this format. Only an included file may leave it out."
    )
    include: Annotated[tuple[str, ...], ReadBy(_patterns, one_or_list(STRING))] = about(
        "More files of this project, as paths or globs.", ()
    )
    lake: Text | None = about("A folder or an fsspec URL for staged versions. Default: in `.inlade`.")
    state: Annotated[str, ReadBy(state_url, STRING)] | None = about(
        "A PostgreSQL URL, for workers on several machines. Default: SQLite in `.inlade`."
    )
    lease: Annotated[float, ReadBy(_lease, {"type": ["string", "number"]})] = about(
        "How long a worker may be silent before its jobs move to another.", DEFAULT_LEASE
    )
    retention: Annotated[timedelta, ReadBy(values.duration, {"type": ["string", "integer"]})] = about(
        "How long `inlade clean` keeps old versions and change sets.", DEFAULT_RETENTION
    )
    # Each entry is validated on its own, so that one's problems do not cost the others.
    connections: Map[SkipValidation[ConnectionEntry]] = about("The databases, by name.", {})
    sources: Map[SkipValidation[SourceShape]] = about("What is extracted into the lake, by name.", {})
    imports: Map[SkipValidation[ImportShape | ExportShape | ImpexShape]] = about("The imports, by name.", {})
    plans: Map[SkipValidation[PlanShape]] = about("The load plans, by name.", {})
    identities: Map[SkipValidation[IdentityShape]] = about("Whom a run can act as, by name.", {})
    notices: Map[SkipValidation[NoticeShape]] = about("Who is told how runs go, by name.", {})


def read_files(path: Path) -> "Files":
    files = Files(path)
    waiting: list[Iterator[tuple[Path, Place]]] = [iter([(path, Place(path.name, 1))])]
    while waiting:
        if (included := next(waiting[-1], None)) is None:
            waiting.pop()
        elif document := files.read(*included):
            waiting.append(files.included_by(document, included[0]))
    return files


class Files:
    """The project's file, then each included file as it is met. `settings` come from the first."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self.patterns = [glob.escape(str(path))]
        self._included_at: dict[str, Place] = {}  # by real path
        self._open: dict[str, Place] = {}  # the files whose includes are being read, and the line reached
        self.documents: list[Document] = []
        self.settings = FileShape.model_construct()
        self.problems: list[Problem] = []

    def read(self, path: Path, included_at: Place) -> Document | None:
        name, is_root = self._name(path), not self._included_at
        self._included_at[os.path.realpath(path)] = included_at
        try:
            document = read_document(path, name)
        except UnreadableError as error:
            self.problems.append(Problem(Place(name, error.line), str(error)))
            return None
        tree = document.tree
        if isinstance(tree, dict):
            if problem := newer_version(document, VERSION):
                self.problems.append(problem)
                return None
            if is_root and "version" not in tree:
                self.problems.append(problem_at(document, (), f"needs `version: {VERSION}` at its top."))
            tree = {key: value for key, value in tree.items() if not key.startswith(OWN_KEY_PREFIX)}
        try:
            shape = FileShape.model_validate(tree)
        except ValidationError as error:
            self.problems += problems_of(error, document, ())
        else:
            if is_root:
                self.settings = shape
            for key in () if is_root else shape.stated("lake", "state", "lease", "retention"):
                self.problems.append(problem_at(document, (key,), "belongs in the project's own file."))
        self.documents.append(document)
        return document

    def included_by(self, document: Document, path: Path) -> Iterator[tuple[Path, Place]]:
        real_path = os.path.realpath(path)
        for keys, pattern in _includes(document):
            self._open[real_path] = document.places[keys]
            whole = absolute_pattern(document.folder, pattern)
            self.patterns.append(whole if is_glob(document.folder, pattern) else glob.escape(whole))
            matches = files_matching(self.patterns[-1])
            if not matches:
                self._add_problem(document, keys, f"finds no file for {shown(pattern)}.")
            for match in matches:
                real = os.path.realpath(match)
                if real == real_path and is_glob(document.folder, pattern):
                    continue
                if objection := self._reason_to_skip(real, self._name(match)):
                    self._add_problem(document, keys, objection)
                else:
                    yield match, document.places[keys]
        self._open.pop(real_path, None)

    def _reason_to_skip(self, real: str, name: str) -> str | None:
        if real in self._open:
            return f"makes a cycle: it names {name}, which leads here from {self._open[real]}."
        if real in self._included_at:
            return f"names {name}, which {self._included_at[real]} includes already."
        if len(self._included_at) >= _MOST_FILES:
            return f"takes the project past {_MOST_FILES:,} files. Narrow the pattern."
        return None

    def _add_problem(self, document: Document, keys: Keys, predicate: str) -> None:
        self.problems.append(Problem(document.places[keys], f"include {predicate}"))

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)


def _includes(document: Document) -> Iterator[tuple[Keys, str]]:
    include = document.tree.get("include", []) if isinstance(document.tree, dict) else []
    for index, item in enumerate(values.items(include)):
        with suppress(ValueError):  # reported with the file's other keys
            yield ("include", str(index)) if isinstance(include, list) else ("include",), values.text(item)


def files_matching(pattern: str) -> list[Path]:
    paths = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113
