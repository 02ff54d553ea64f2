"""Extracts sources into the lake for `inlade ingest`, as a run that loads nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from inlade.errors import InladeError, UsageError
from inlade.ingest.extracts import Extract
from inlade.loading.context import Database
from inlade.loading.documents.headers import header_test_in
from inlade.loading.feeds import HeaderTest
from inlade.mapping.names import listed
from inlade.messages import for_project
from inlade.model.feeds import ReadOptions
from inlade.model.results import ImportResult, Interrupted, Progress, RunResult, Status
from inlade.model.sources import FileFeed, Load, PythonFeed, Source, SqlFeed, inputs_of
from inlade.model.tables import TableName
from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.project.reader import read_valid_project
from inlade.project.wording import did_you_mean
from inlade.runs.feeds import FeedSupplier
from inlade.runs.home import home_of
from inlade.runs.lakes import open_lake
from inlade.runs.recorder import RunSettings, recorded_run, uninterrupted
from inlade.sources.paths import find_files
from inlade.sources.remote import Remote
from inlade.sources.sql import SqlSource


def ingest(
    path: Path,
    names: Sequence[str],
    load: str,
    alias: str | None,
    progress: Callable[[Progress], None] | None,
) -> RunResult:
    project = read_valid_project(path)
    home = home_of(project)
    if load not in (Load.FULL, Load.INCREMENTAL):
        raise UsageError(f"--load takes full or incremental, not {load!r}.")
    if not names:
        raise UsageError("Name a source to ingest.")
    for name in set(names) - project.sources.keys():
        raise UsageError(f"The project has no source {name!r}. {did_you_mean(name, project.sources)}")
    settings = RunSettings(home=home, name=listed(names), kind="ingest", alias=alias, spell=for_project)
    with open_lake(home.folder, project.lake) as lake:
        supplier = FeedSupplier(project, home.folder, lake, alias, progress)
        extracts: list[Extract] = []
        failures = {}
        for name in dict.fromkeys(names):
            try:
                extracts += extracts_of(project, project.sources[name], supplier, Load(load), alias)
            except UsageError:
                raise
            except InladeError as error:
                failures[name] = error
        with recorded_run(settings) as run:
            for position, (name, failure) in enumerate(failures.items(), len(extracts)):
                run.record(position, ImportResult(name, "", Status.FAILED, error=str(failure)))
            try:
                extract_all(supplier, extracts, run.record)
            except KeyboardInterrupt:
                raise Interrupted(run.result) from None
            return run.result


def extracts_of(
    project: ProjectFile, source: Source, supplier: FeedSupplier, load: Load, alias: str | None
) -> list[Extract]:
    """List the feeds that imports read from the source, and its `tables`; with neither, all that it has."""
    extracts = []
    for entry in project.runnable.values():
        if isinstance(entry, ProjectImport) and entry.impex:
            continue
        for feed, read in inputs_of(entry.source, entry.read):
            if feed.source.name == source.name:
                extracts.append(supplier.extract(feed, read, load))
                if isinstance(entry, ProjectImport):
                    test = _header_test(project, entry, alias, extracts[-1]) if feed == entry.source else None
                    extracts[-1].header_tests.append(test or header_test_in(entry.definition, None))
    try:
        others = _other_feeds(project, source, supplier, extracts, alias)
    except InladeError as error:
        for extract in extracts:
            extract.error = error
            supplier.extractor.note_outcome(extract)
        raise
    return list(dict.fromkeys(extracts + [supplier.extract(feed, ReadOptions(), load) for feed in others]))


def _other_feeds(
    project: ProjectFile,
    source: Source,
    supplier: FeedSupplier,
    extracts: Sequence[Extract],
    alias: str | None,
) -> Sequence[FileFeed | SqlFeed | PythonFeed]:
    if source.connection and (source.tables or not extracts):
        taken = [
            extract.feed.table
            for extract in extracts
            if isinstance(extract.feed, SqlFeed) and extract.feed.table
        ]
        connection = project.connection_to_read(source.connection, alias)
        tables = supplier.extractor.with_database(
            source, connection, lambda db: list(_tables(db, source, taken))
        )
        return [SqlFeed(source, table) for table in tables]
    if source.folder and not extracts:
        with closing(Remote(source.access)) as remote:
            return [FileFeed((file,), source=source) for file in find_files([source.folder], remote)]
    return [] if extracts else [PythonFeed(source)]


def _header_test(
    project: ProjectFile, entry: ProjectImport, alias: str | None, extract: Extract
) -> HeaderTest | None:
    """Ask the tables, whose columns say which nested fields to stage. A flat feed does not need them."""
    if isinstance(entry.source, SqlFeed):
        return None
    try:
        with closing(Database(project.connection(entry.connection, alias))) as database:
            return header_test_in(entry.definition, database.catalog)
    except InladeError as error:
        extract.target_error = error
        return None


def _tables(database: SqlSource, source: Source, taken: Sequence[TableName]) -> Iterator[TableName]:
    known = {name for table in taken for name in database.table_names(str(table))}
    for pattern in source.tables or ["*"]:
        yield from (table for table in database.matching(pattern) if table not in known)


def extract_all(
    supplier: FeedSupplier, extracts: list[Extract], on_result: Callable[[int, ImportResult], None]
) -> None:
    """`on_result` is called with a position and a result whenever that result changes."""
    positions = {extract: position for position, extract in enumerate(extracts)}
    started: dict[Extract, datetime] = {}

    def record(extract: Extract, status: Status) -> None:
        rows = extract.version.manifest.rows if extract.version else 0
        result = ImportResult(
            extract.name,
            "",
            status,
            read=rows,
            inserted=rows,
            error=str(extract.error) if extract.error and status is Status.FAILED else None,
            started_at=started.get(extract),
            finished_at=datetime.now(UTC) if status.has_ended else None,
            news_at=extract.version.news_at if extract.version else None,
            timings={"extracting": round(extract.seconds, 3)} if status.has_ended else {},
        )
        on_result(positions[extract], result)

    def watch(extract: Extract) -> None:
        started.setdefault(extract, datetime.now(UTC))
        record(
            extract,
            Status.RUNNING if not extract.has_ended else Status.FAILED if extract.error else Status.SUCCEEDED,
        )

    for extract in extracts:
        record(extract, Status.PENDING)
    try:
        supplier.extractor.run(extracts, watch)
    except KeyboardInterrupt:
        with uninterrupted():
            for extract in extracts:
                record(extract, Status.SUCCEEDED if extract.version else Status.CANCELLED)
        raise
