"""The text of a first project file, and writing it."""

import glob
import os
import re
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from inlade.errors import StorageError, UsageError
from inlade.loading.database import Database
from inlade.mapping.names import listed, nearest
from inlade.model.definitions import DEFAULT_LEDGER
from inlade.model.urls import has_mask
from inlade.project.finding import FILE_NAME
from inlade.runs.options import connection_of
from inlade.runs.starting import spelling
from inlade.runs.starting.drafting import Draft, draft_import
from inlade.runs.starting.grouping import FeedFiles, group_files
from inlade.sources.finding import Finder
from inlade.sources.remote import Remote
from inlade.targets.connecting import sqlite_path

_CONNECTION = "db"
_URL_VARIABLE = "INLADE_DB_URL"
_SECRET = re.compile(r"://[^/]*:.*@|[?&]\w*(?:password|secret|_key)=", re.DOTALL)

_HEAD = """\
# An Inlade project. Paths are relative to this file.
#   inlade check                lists what is wrong with it
#   inlade run '*' --dry-run    shows what would change
#   inlade run '*'              loads every feed, parents first
version: 1
"""
_HINTS = """\
# Headers fill the columns of the same name. An import may also have:
#   from: {path: feed.csv, delimiter: ";", encoding: windows-1252, date_format: DD/MM/YYYY}
#   columns:
#     code: sku                                 # another header
#     channel: {value: web}                     # a constant
#     active: {values: {Y: true, N: false}}     # cells to replace
#     free: {sql: "held::int - sold::int"}      # SQL over the feed's headers
#     brand_id: {from: brand, lookup: code, if_unknown: create}
#   where: "sku <> 'TEST'"                      # other rows are skipped
#   checks: {priced: "price::double > 0"}       # rows that fail are rejected
#   max_rejects: 5%                             # with more, nothing is written
#   prune: {max: 10%}                           # delete the rows that the feed lacks
#   new_columns: ignore                         # no warning for headers that fill nothing
#   transform: hooks:clean                      # a function of hooks.py, for each row
"""


@dataclass
class Started:
    path: Path
    variable: str | None = None  # holds the URL, if that has a password
    imports: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)  # of `imports`
    undecided: list[str] = field(default_factory=list)  # written as comments

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"path": str(self.path)}


def start_project(folder: Path, feeds: Path | None, into: str | None) -> Started:
    folder = folder.resolve()
    for name in (FILE_NAME, "inlade.yml"):
        if os.path.lexists(path := folder / name):
            raise UsageError(
                f"{path} exists already, and is left as it is. Move it, or name another folder with -p."
            )
    if feeds is None:
        feeds = folder / "feeds" if (folder / "feeds").is_dir() else folder
    elif not feeds.is_dir():
        raise UsageError(f"There is no folder {feeds}. Name the folder that holds the feeds.")
    started = Started(folder / FILE_NAME)
    with closing(Database(connection_of(into, {}))) as database:
        connection = _connection(database, started, from_environment=into is None)
        imports = _imports(database, feeds, started)
    lines = [_HEAD, "connections:", *_indented(connection), "", "imports:", *_indented(imports), _HINTS]
    _write(started.path, "\n".join(lines))
    return started


def _connection(database: Database, started: Started, from_environment: bool) -> list[str]:
    url, address = database.connection.url, database.target.address
    if file := sqlite_path(url):
        address = f"sqlite:///{spelling.path_from(started.path.parent, Path(file))}"
    elif _SECRET.search(unquote(url)) or has_mask(unquote(address)):
        started.variable = "INLADE_INTO" if from_environment else _URL_VARIABLE
        return [
            f"# The URL has a password, so it is not written here. Set {started.variable} to it.",
            f"{_CONNECTION}: ${{{started.variable}}}",
        ]
    return [f"{_CONNECTION}: {spelling.value(address)}"]


def _imports(database: Database, folder: Path, started: Started) -> list[str]:
    files: list[str] = []
    passed_over: list[str] = []
    if folder.is_dir():
        with suppress(UsageError):  # it has no feed yet
            files = [file for file in Finder(Remote(), passed_over).stored([folder]) if Path(file).is_file()]
    others = [Path(file).name for file in passed_over]
    feeds = group_files(files, database.catalog)
    fed = {DEFAULT_LEDGER.name, *(feed.table.name.name for feed in feeds if feed.table)}
    unfed = [table.name for table in database.target.table_names() if table.name not in fed]
    lines = []
    for feed in feeds:
        lines += [*_import(feed, database, unfed, started), ""]
    for what, names in (("Files of no known format", others), ("Tables without a feed", unfed)):
        lines += [*spelling.comment(f"{what}: {listed(names, 50)}."), ""] if names else []
    if not feeds:
        lines += ["# No feed was found. An import looks like this:", "# NAME:", "#   from: FILE.csv"]
        lines += [f"#   into: {_CONNECTION}.TABLE", ""]
    return lines


def _import(feed: FeedFiles, database: Database, unfed: list[str], started: Started) -> list[str]:
    name = _free_name(feed.name, [*started.imports, *started.undecided])
    if feed.table:
        draft = draft_import(feed.files, feed.table, database.catalog)
        parts = [feed.table.name.schema, feed.table.name.name]
    else:
        near = nearest(feed.name, unfed)
        advice = f"Is it {near}?" if near else "Name its table in `into`, or add `create: true`."
        draft = Draft(open_questions=[f"No table has the name {feed.name}. {advice}"])
        parts = [near or feed.name]
    into = ".".join([_CONNECTION, *map(spelling.name_part, filter(None, parts))])
    body = [*_source(feed, started.path.parent), f"into: {spelling.value(into)}", *draft.lines]
    lines = [f"{spelling.key(name)}:", *_indented(body)]
    questions = list(draft.open_questions)
    if any(re.search("[\ud800-\udfff]", file) for file in feed.files):
        questions.append("A file's name is not UTF-8. Rename it.")
    if questions:
        started.undecided.append(name)
        notes = [line for question in questions for line in spelling.comment(f"To decide: {question}")]
        return [*notes, *(f"# {line}" for line in lines)]
    started.imports.append(name)
    if draft.has_guess:
        started.guessed.append(name)
    return lines


def _source(feed: FeedFiles, folder: Path) -> list[str]:
    paths = [spelling.path_from(folder, Path(file)) for file in feed.files]
    if feed.patterns:
        parent = glob.escape(paths[0].removesuffix(Path(paths[0]).name))
        paths = [parent + pattern for pattern in feed.patterns]
    written = spelling.value(paths[0]) if len(paths) == 1 else spelling.values(paths)
    if len(paths) == 1 and not feed.patterns:
        return [f"from: {written}"]
    return [
        "# The files are one feed, in the order of their names, and later rows win.",
        "# If each file is complete, `pick: newest` reads only the one that was modified last.",
        f"from: {{path: {written}, pick: all}}",
    ]


def _free_name(wanted: str, taken: Collection[str]) -> str:
    stem = re.sub(r"\W+", "_", wanted)[:90].strip("_") or "feed"
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def _indented(lines: list[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("x", encoding="utf-8")
        try:
            with file:
                file.write(text)
        except OSError:
            path.unlink()  # half a project would stand in the way of the next attempt
            raise
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Name another folder with -p.") from error
