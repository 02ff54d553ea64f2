"""`inlade init`: writes a first project file from a database and a folder of feeds."""

import glob
import os
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path, PurePath
from urllib.parse import unquote

from inlade.errors import FeedError, StorageError, UsageError
from inlade.loading.context import Database
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Input, Lookup, Mistakes
from inlade.mapping.headers import (
    business_keys,
    complete_rules,
    foreign_key_of,
    header_test,
    referenced_column,
    stem_of,
)
from inlade.mapping.names import Catalog, listed, loose, nearest
from inlade.mapping.value_binder import unfilled_mandatory
from inlade.messages import for_project
from inlade.model.definitions import DEFAULT_LEDGER, ColumnRule, ImportDefinition, LookupRule
from inlade.model.tables import Table, TableName
from inlade.model.urls import has_mask
from inlade.project.location import FILE_NAME
from inlade.runs.ad_hoc.options import connection_of
from inlade.sources.files import open_files
from inlade.sources.paths import FileFinder, table_name_of
from inlade.sources.remote import Remote
from inlade.targets.connect import sqlite_path

_PLAIN = re.compile(r"(?:[A-Za-z_/]|\.\.?/)[\w./-]*", re.ASCII)
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_COMMENT_WIDTH = 100

# A date, a time or a part's number, after the name or before it.
_STAMP = r"[0-9](?:[0-9T_ -]*[0-9]Z?)?"
_STAMPED = (
    re.compile(rf"(?P<name>.*?[^0-9_ -])[_ -]*(?P<stamp>{_STAMP})"),
    re.compile(rf"(?P<stamp>{_STAMP})[_ -]+(?P<name>.+)"),
)

_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ID_WORDS = {"id", "pk", "fk", "ref"}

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


@dataclass(frozen=True)
class _FeedFiles:
    name: str
    table: Table | None
    files: tuple[str, ...]
    patterns: tuple[str, ...]  # of names that take in later files too; empty unless the files are dated


@dataclass(frozen=True)
class _Draft:
    lines: list[str] = field(default_factory=list)  # those that follow `from` and `into`
    open_questions: list[str] = field(default_factory=list)  # with any, the import cannot run
    has_guess: bool = False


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
    lines = [_HEAD, "connections:", *_indented(connection), "", "imports:", *_indented(imports), _HINTS]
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
            f"{_CONNECTION}: ${{{project.variable}}}",
        ]
    return [f"{_CONNECTION}: {_yaml_value(address)}"]


def _imports(database: Database, folder: Path, project: NewProject) -> list[str]:
    files: list[str] = []
    passed_over: list[str] = []
    if folder.is_dir():
        with suppress(UsageError):  # it has no feed yet
            stored = FileFinder(Remote(), passed_over).stored([folder])
            files = [file for file in stored if Path(file).is_file()]
    others = [Path(file).name for file in passed_over]
    feeds = _group_files(files, database.catalog)
    fed = {DEFAULT_LEDGER.name, *(feed.table.name.name for feed in feeds if feed.table)}
    unfed = [table.name for table in database.target.table_names() if table.name not in fed]
    lines = []
    for feed in feeds:
        lines += [*_import(feed, database, unfed, project), ""]
    for what, names in (("Files of no known format", others), ("Tables without a feed", unfed)):
        lines += [*_comment(f"{what}: {listed(names, 50)}."), ""] if names else []
    if not feeds:
        lines += ["# No feed was found. An import looks like this:", "# NAME:", "#   from: FILE.csv"]
        lines += [f"#   into: {_CONNECTION}.TABLE", ""]
    return lines


def _import(feed: _FeedFiles, database: Database, unfed: list[str], project: NewProject) -> list[str]:
    name = _free_name(feed.name, [*project.imports, *project.undecided])
    if feed.table:
        draft = _draft_import(feed.files, feed.table, database.catalog)
        parts = [feed.table.name.schema, feed.table.name.name]
    else:
        near = nearest(feed.name, unfed)
        advice = f"Is it {near}?" if near else "Name its table in `into`, or add `create: true`."
        draft = _Draft(open_questions=[f"No table has the name {feed.name}. {advice}"])
        parts = [near or feed.name]
    into = ".".join([_CONNECTION, *map(_name_part, filter(None, parts))])
    body = [*_source(feed, project.path.parent), f"into: {_yaml_value(into)}", *draft.lines]
    lines = [f"{_yaml_key(name)}:", *_indented(body)]
    questions = list(draft.open_questions)
    if any(re.search("[\ud800-\udfff]", file) for file in feed.files):
        questions.append("A file's name is not UTF-8. Rename it.")
    if questions:
        project.undecided.append(name)
        notes = [line for question in questions for line in _comment(f"To decide: {question}")]
        return [*notes, *(f"# {line}" for line in lines)]
    project.imports.append(name)
    if draft.has_guess:
        project.guessed.append(name)
    return lines


def _source(feed: _FeedFiles, folder: Path) -> list[str]:
    paths = [_path_from(folder, Path(file)) for file in feed.files]
    if feed.patterns:
        parent = glob.escape(paths[0].removesuffix(Path(paths[0]).name))
        paths = [parent + pattern for pattern in feed.patterns]
    written = _yaml_value(paths[0]) if len(paths) == 1 else _yaml_list(paths)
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


def _group_files(files: Sequence[str], catalog: Catalog) -> list[_FeedFiles]:
    """Decide which files make one feed, and which table each feed is for."""
    groups: dict[TableName | str, list[tuple[str, str, Table | None, str | None]]] = {}
    for file in files:
        name, table, pattern = _identify(PurePath(file).name, catalog)
        groups.setdefault(table.name if table else loose(name), []).append((file, name, table, pattern))
    feeds = []
    for members in groups.values():
        paths = tuple(file for file, *_ in members)
        patterns = tuple(
            dict.fromkeys(pattern or glob.escape(PurePath(file).name) for file, _, _, pattern in members)
        )
        matched = [file for file in files if any(fnmatchcase(PurePath(file).name, p) for p in patterns)]
        is_dated = any(pattern for *_, pattern in members) and tuple(matched) == paths
        _, name, table, _ = members[0]
        feeds.append(_FeedFiles(name, table, paths, patterns if is_dated else ()))
    return feeds


def _identify(file_name: str, catalog: Catalog) -> tuple[str, Table | None, str | None]:
    """The feed's name, its table, and a pattern if the file is one of a series."""
    name = table_name_of(file_name)
    if table := _table_for(name, catalog):
        return name, table, None
    for match in filter(None, (form.fullmatch(name) for form in _STAMPED)):
        start, end = match.span("stamp")
        # Without a separator, a short number is a part of the name: address2.
        if start == match.end("name") and end - start < 4:
            continue
        pattern = f"{glob.escape(file_name[:start])}[0-9]*{glob.escape(file_name[end:])}"
        return match["name"], _table_for(match["name"], catalog), pattern
    return name, None, None


def _table_for(name: str, catalog: Catalog) -> Table | None:
    tables = (catalog.get(TableName(spelling)) for spelling in _spellings(name) if spelling)
    return next(filter(None, tables), None)


def _spellings(name: str) -> Iterator[str]:
    """The name, then its singular or plural."""
    yield name
    for plural, singular in (("s", ""), ("es", ""), ("ies", "y")):
        if name.lower().endswith(plural):
            yield name[: -len(plural)] + singular
        elif name.lower().endswith(singular):
            yield name[: len(name) - len(singular)] + plural


def _draft_import(files: Sequence[str], table: Table, catalog: Catalog) -> _Draft:
    """The lines of one import, with the key and the look-ups that the binder has found."""
    definition = ImportDefinition(table.name.name, table.name)
    try:
        with open_files(files, definition.read, header_test(definition, table)) as feed:
            layout = feed.layout
    except (FeedError, UsageError) as error:
        return _Draft(open_questions=[for_project(str(error))])
    guesses = dict(_guesses(bind(definition, table, layout, catalog, Mistakes(collecting=True)), catalog))
    mistakes = Mistakes(collecting=True)
    binding = bind(replace(definition, columns=guesses), table, layout, catalog, mistakes)
    # The binder fills the rest of a composite foreign key itself, and must go on doing so.
    from_headers = complete_rules(guesses, table, layout, catalog, Mistakes(collecting=True))
    lookups = [
        line + ("  # a guess from the header's name" if name in guesses else "")
        for name, line in _lookups(binding)
        if name in from_headers
    ]
    lines = [f"key: {_yaml_list(binding.key_columns)}"] if binding.key else []
    lines += ["columns:", *_indented(lookups)] if lookups else []
    for warning in binding.warnings:
        lines += _comment(for_project(warning))
    filled = {*from_headers, *(assignment.column.name for assignment in binding.assignments)}
    free = [
        column.name
        for column in table.stored_columns
        if column.name not in filled and not column.generated_id
    ]
    lines += _comment(f"Columns that nothing fills: {listed(free, 50)}.") if free else []
    questions = [for_project(mistake.message) for mistake in dict.fromkeys(mistakes.found)]
    return _Draft(lines, questions, bool(guesses))


def _lookups(binding: Binding) -> Iterator[tuple[str, str]]:
    for assignment in binding.assignments:
        if isinstance(assignment.value, Lookup) and assignment.value.by:
            name, part = assignment.column.name, assignment.value.by[0]
            if isinstance(part.value, Input) and part.value.rule.source is not None:
                header, by = _yaml_value(part.value.rule.source), _yaml_value(part.column.name)
                yield name, f"{_yaml_key(name)}: {{from: {header}, lookup: {by}}}"


def _guesses(binding: Binding, catalog: Catalog) -> Iterator[tuple[str, ColumnRule]]:
    """A mandatory reference takes the one spare header that names its parent, as `iso_country` does."""
    table = binding.table
    words = {header: set(map(loose, _WORDS.split(header))) for header in binding.unknown_headers}
    for name in unfilled_mandatory(table, [assignment.column.name for assignment in binding.assignments]):
        key = foreign_key_of(table, name)
        parent = catalog.get(key.parent) if key else None
        if key and parent and len(key.columns) == 1:
            codes = business_keys(parent, referenced_column(key, name))
            headers = [header for header, header_words in words.items() if stem_of(name) in header_words]
            is_clear = len(headers) == 1 and [len(code) for code in codes] == [1]
            # A sender's ids could match codes by chance, and nothing would show it.
            if is_clear and not words[headers[0]] & _ID_WORDS:
                yield name, ColumnRule(lookup=LookupRule(((codes[0][0], ColumnRule(source=headers[0])),)))


def _yaml_key(text: str) -> str:
    """Quote the text as need be, so that the project file reads it back unchanged."""
    if _PLAIN.fullmatch(text) and text.lower() not in _RESERVED:
        return text
    return '"' + _printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _yaml_value(text: str) -> str:
    """Unlike a key, a value is searched for variables."""
    return _yaml_key(text.replace("${", "$${"))


def _yaml_list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_yaml_value, texts))}]"


def _name_part(name: str) -> str:
    """One part of a dotted name."""
    return name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"'


def _comment(text: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for paragraph in text.split("\n") for line in wrapper.wrap(_printable(paragraph))]


def _path_from(folder: Path, path: Path) -> str:
    """The path relative to the project's folder, unless it was given as an absolute path outside it."""
    real = path.parent.resolve() / path.name
    if path.is_absolute() and not real.is_relative_to(folder):
        return str(real)
    relative = os.path.relpath(real, folder)
    return f"./{relative}" if relative[0] == "~" or relative[0].isspace() else relative


def _printable(text: str) -> str:
    """Python's escapes are also YAML's."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
