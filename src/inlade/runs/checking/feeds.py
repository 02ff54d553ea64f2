"""What can be known of an import's feed without reading its rows."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import BytesIO
from pathlib import Path

from inlade.errors import FeedError, UsageError
from inlade.formats.registry import CSV, OpenFile
from inlade.loading.feeds import HeaderTest
from inlade.model.feeds import Layout, ReadOptions
from inlade.project.definitions import FileSource
from inlade.sources.files import find_files, open_files


class NoFeedError(Exception):
    """There are no headers to read now, though there may be by the time of a run."""


def layouts_of(source: FileSource, read: ReadOptions, is_known: HeaderTest) -> Iterator[Layout]:
    """The layout of each feed that a run would read: one, except under `pick: each`."""
    try:
        files = find_files(source.paths)
    except UsageError as error:
        if isinstance(error.__cause__, OSError):
            raise
        raise NoFeedError(str(error)) from None
    if source.pick == "newest":
        files = [max(reversed(files), key=lambda file: Path(file).stat().st_mtime_ns)]
    if pipe := next((file for file in files if not Path(file).is_file()), None):
        raise NoFeedError(f"{pipe} is no plain file, so it is left unread.")
    for paths in [[file] for file in files] if source.pick == "each" else [files]:
        with open_files(paths, read, is_known) as feed:
            layout = feed.layout
        yield layout


def check_reading(read: ReadOptions) -> None:
    """Raise `UsageError` for options that no file could be read by, by trying them on a sample."""
    with ExitStack() as stack, suppress(FeedError):
        CSV.load_reader()(OpenFile("sample", BytesIO(b"a\n"), b"a\n", 2, stack), read, lambda _: True)
