"""Running the imports of a project."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote

from inlade.errors import InladeError, UsageError
from inlade.lake.versions import Lake
from inlade.loading.database import Database
from inlade.loading.exporting import Export
from inlade.loading.feeds import Supply
from inlade.loading.following import Follower
from inlade.loading.importing import Import
from inlade.mapping.names import listed
from inlade.model.options import parse_size
from inlade.model.results import Progress, RunResult
from inlade.model.sources import FileFeed, Load, is_incremental
from inlade.project.definitions import ProjectExport, ProjectFile, ProjectImport
from inlade.project.option_keys import with_project_keys
from inlade.project.reading import read_project
from inlade.project.wording import advice
from inlade.runs.home import home_folder
from inlade.runs.lakes import open_lake
from inlade.runs.local import run_work
from inlade.runs.options import choice
from inlade.runs.recording import RunSettings
from inlade.runs.supplying import Supplier
from inlade.runs.work import Needs, Work
from inlade.sources.files import find_files

Entry = ProjectImport | ProjectExport


@dataclass(frozen=True)
class Request:
    """The options of `inlade run`."""

    names: Sequence[str]
    dry_run: bool
    alias: str | None
    atomic: bool
    files: Sequence[str]
    prune: bool
    load: str | None
    version: int | None
    progress: Callable[[Progress], None] | None


def run_project(path: Path, request: Request) -> RunResult:
    project, home, alias = read_project(path), home_folder(path), request.alias
    project.raise_for_problems()
    chosen = sorted(select(project, request.names), key=lambda each: each.order)
    imports = [each for each in chosen if isinstance(each, ProjectImport)]
    load = _load_type(request, chosen)
    if request.atomic and (
        len({each.connection for each in imports}) > 1 or any(each.definition.writers > 1 for each in imports)
    ):
        raise UsageError("--atomic is one transaction, so it needs one connection and one writer.")
    exports = [each.name for each in chosen if isinstance(each, ProjectExport)]
    settings = RunSettings(
        home,
        listed(request.names),
        "run",
        request.dry_run,
        progress=request.progress,
        alias=alias,
        urls=project.urls(alias),
        details={"project": str(path), "alias": alias, "exports": exports},
        reword=with_project_keys,
    )
    databases = {each.connection: Database(project.connection(each.connection, alias)) for each in imports}
    written = {database.connection.url for database in databases.values()}
    with (
        _reworded(),
        open_lake(home, project.lake, request.dry_run) as lake,
        closing(Supplier(project, home, lake, alias, load, request.progress, written)) as supplier,
    ):
        work = Work(extractor=supplier.extractor)
        for each in chosen:
            for feed, needs in _feeds(each, supplier, request):
                if isinstance(each, ProjectExport):
                    work.add(Export(each.name, feed, _under_alias(each.file, alias), each.hooks), needs)
                else:
                    database = databases[each.connection]
                    work.add(_import(each, database, feed, needs, home, lake, request), needs)
        return run_work(work, settings, request.atomic)


def select(project: ProjectFile, names: Sequence[str]) -> list[Entry]:
    """The imports that these names, patterns and tags mean, in the order of the file."""
    entries = project.runnable
    chosen = set()
    for name in names:
        tag = name.removeprefix("tag:") if name.startswith("tag:") else None
        found = {own for own, each in entries.items() if tag in each.tags or fnmatchcase(own, name)}
        if not found:
            known = [*entries, *sorted({f"tag:{tag}" for each in entries.values() for tag in each.tags})]
            raise UsageError(f"The project has no import {name!r}. {advice(name, known)}")
        chosen |= found
    if not chosen:
        raise UsageError("Name an import to run.")
    return [each for name, each in entries.items() if name in chosen]


def _load_type(request: Request, chosen: Sequence[Entry]) -> Load | None:
    load = None if request.load is None else choice(Load, request.load, "--load")
    if request.version is not None:
        if load not in (None, Load.STAGED) or request.version < 1:
            raise UsageError("--version takes a number from `inlade lake`, and goes with --load staged.")
        if len({(each.source, each.read) for each in chosen}) > 1:
            raise UsageError("--version names a version of one feed, and these imports have several.")
        load = Load.STAGED
    if load is Load.STAGED and request.files:
        raise UsageError("--from reads a file, and a staged load reads the lake. Choose one.")
    return load


def _feeds(entry: Entry, supplier: Supplier, request: Request) -> Iterator[tuple[Supply, Needs]]:
    feed, read = entry.source, entry.read
    if request.files:
        # Under a name of its own, or a staged load would take it for the import's feed.
        yield supplier.streamed(FileFeed(tuple(request.files)), read, f"given/{entry.name}"), Needs()
    elif isinstance(feed, FileFeed) and feed.pick == "each":
        for file in find_files(feed.paths):
            needs, own = Needs(), replace(feed, paths=(file,), pick=None)
            yield supplier.supply(own, read, needs, request.version), needs
    else:
        needs = Needs()
        yield supplier.supply(feed, read, needs, request.version), needs


def _import(
    entry: ProjectImport,
    database: Database,
    feed: Supply,
    needs: Needs,
    home: Path,
    lake: Lake,
    request: Request,
) -> Import:
    definition = entry.definition
    limit = parse_size(entry.memory_limit) if entry.memory_limit else None
    follower = None
    if is_incremental(entry.source):
        follower = Follower(home, lake, database, definition, reads_other_files=bool(request.files))
    built = Import(definition, database, feed, limit, follower, may_prune=request.prune)

    def is_first_run() -> bool:
        try:
            return follower is not None and follower.position(built.table) is None
        except InladeError:
            return False  # the import will meet it too, and report it

    for extract in needs.extracts:
        extract.full_if.append(is_first_run)
    return built


def _under_alias(file: Path, alias: str | None) -> Path:
    """Rows of a test database must not take the place of the real ones."""
    return file if alias is None else file.with_stem(f"{file.stem}.{quote(alias, safe='')}")


@contextmanager
def _reworded() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        error.args = (with_project_keys(str(error)),)
        raise
