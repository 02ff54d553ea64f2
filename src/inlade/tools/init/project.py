"""`inlade init`: writes a first project file from a database and a folder of feeds."""

import glob
import os
import re
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from inlade.errors import StorageError, UsageError
from inlade.loading.context import Database
from inlade.mapping.child_tables import is_named_like
from inlade.mapping.names import Catalog, listed, nearest
from inlade.model.definitions import DEFAULT_LEDGER
from inlade.model.tables import TableName
from inlade.model.urls import has_mask
from inlade.project.location import FILE_NAME
from inlade.runs.ad_hoc.options import connection_of
from inlade.sources.paths import FileFinder
from inlade.sources.remote import Remote
from inlade.targets.connect import sqlite_path
from inlade.tools.init.drafts import Draft, draft_import
from inlade.tools.init.feed_files import FeedFiles, group_files
from inlade.tools.init.yaml_text import (
    CONNECTION,
    comment,
    indented,
    into_line,
    yaml_key,
    yaml_list,
    yaml_value,
)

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
class NewProject:
    path: Path
    variable: str | None = None  # holds the URL, if that has a password
    imports: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)  # of `imports`
    undecided: list[str] = field(default_factory=list)  # written as comments

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"path": str(self.path)}


def start_project(folder: Path, feeds: Path | None, into: str | None) -> NewProject:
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
    project = NewProject(folder / FILE_NAME)
    with closing(Database(connection_of(into, {}))) as database:
        connection = _connection(database, project, from_environment=into is None)
        imports = _imports(database, feeds, project)
    lines = [_HEAD, "connections:", *indented(connection), "", "imports:", *indented(imports), _HINTS]
    _write(project.path, "\n".join(lines))
    return project


def _connection(database: Database, project: NewProject, from_environment: bool) -> list[str]:
    url, address = database.connection.url, database.target.address
    if file := sqlite_path(url):
        address = f"sqlite:///{_path_from(project.path.parent, Path(file))}"
    elif _SECRET.search(unquote(url)) or has_mask(unquote(address)):
        project.variable = "INLADE_INTO" if from_environment else _URL_VARIABLE
        return [
            f"# The URL has a password, so it is not written here. Set {project.variable} to it.",
            f"{CONNECTION}: ${{{project.variable}}}",
        ]
    return [f"{CONNECTION}: {yaml_value(address)}"]


def _imports(database: Database, folder: Path, project: NewProject) -> list[str]:
    files: list[str] = []
    passed_over: list[str] = []
    if folder.is_dir():
        with suppress(UsageError):  # it has no feed yet
            stored = FileFinder(Remote(), passed_over).stored([folder])
            files = [file for file in stored if Path(file).is_file()]
    others = [Path(file).name for file in passed_over]
    feeds = group_files(files, database.catalog)
    fed = {DEFAULT_LEDGER.name, *(feed.table.name.name for feed in feeds if feed.table)}
    unfed = [table.name for table in database.target.table_names() if table.name not in fed]
    lines = []
    # A feed that only resembles a table's name gets what the others have left.
    drafts = {}
    for feed in sorted(feeds, key=lambda feed: feed.table is None):
        drafts[feed.files] = draft = _draft(feed, database.catalog, unfed)
        unfed = [name for name in unfed if name not in draft.tables]
    for feed in feeds:
        lines += [*_import(feed, drafts[feed.files], project), ""]
    for what, names in (("Files of no known format", others), ("Tables without a feed", unfed)):
        lines += [*comment(f"{what}: {listed(names, 50)}."), ""] if names else []
    if not feeds:
        lines += ["# No feed was found. An import looks like this:", "# NAME:", "#   from: FILE.csv"]
        lines += [f"#   into: {CONNECTION}.TABLE", ""]
    return lines


def _draft(feed: FeedFiles, catalog: Catalog, unfed: list[str]) -> Draft:
    if feed.table:
        return draft_import(feed.files, feed.table, catalog, unfed)
    # `orders.json` is taken for `sales_order` only if its children bear that out.
    alike = filter(None, (catalog.get(TableName(name)) for name in unfed if is_named_like(feed.name, name)))
    drafts = [draft_import(feed.files, table, catalog, unfed) for table in alike if table.referenced_by]
    if len(documents := [draft for draft in drafts if len(draft.tables) > 1]) == 1:
        into, *lines = documents[0].lines
        return replace(
            documents[0], lines=[f"{into}  # a guess from the feed's name", *lines], has_guess=True
        )
    near = nearest(feed.name, unfed)
    advice = f"Is it {near}?" if near else "Name its table in `into`, or add `create: true`."
    return Draft([into_line(TableName(near or feed.name))], [f"No table has the name {feed.name}. {advice}"])


def _import(feed: FeedFiles, draft: Draft, project: NewProject) -> list[str]:
    name = _free_name(feed.name, [*project.imports, *project.undecided])
    body = [*_source(feed, project.path.parent), *draft.lines]
    lines = [f"{yaml_key(name)}:", *indented(body)]
    questions = list(draft.open_questions)
    if any(re.search("[\ud800-\udfff]", file) for file in feed.files):
        questions.append("A file's name is not UTF-8. Rename it.")
    if questions:
        project.undecided.append(name)
        notes = [line for question in questions for line in comment(f"To decide: {question}")]
        return [*notes, *(f"# {line}" for line in lines)]
    project.imports.append(name)
    if draft.has_guess:
        project.guessed.append(name)
    return lines


def _source(feed: FeedFiles, folder: Path) -> list[str]:
    paths = [_path_from(folder, Path(file)) for file in feed.files]
    if feed.patterns:
        parent = glob.escape(paths[0].removesuffix(Path(paths[0]).name))
        paths = [parent + pattern for pattern in feed.patterns]
    written = yaml_value(paths[0]) if len(paths) == 1 else yaml_list(paths)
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


def _path_from(folder: Path, path: Path) -> str:
    """The path relative to the project's folder, unless it was given as an absolute path outside it."""
    real = path.parent.resolve() / path.name
    if path.is_absolute() and not real.is_relative_to(folder):
        return str(real)
    relative = os.path.relpath(real, folder)
    return f"./{relative}" if relative[0] == "~" or relative[0].isspace() else relative
