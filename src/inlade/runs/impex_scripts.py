"""Reads and compiles the files of a project's ImpEx import."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from inlade.errors import InladeError, TransientError, UsageError
from inlade.formats.csv.header import DELIMITER_NAMES
from inlade.impex.binding import Binding
from inlade.impex.interpreter.script import Script
from inlade.impex.parser.document import parse_text, read_files
from inlade.impex.parser.lines import SplitRow
from inlade.impex.parser.syntax import ImpexFile, ImpexReadOptions
from inlade.ingest.files import pick_files
from inlade.loading.context import Database
from inlade.model.definitions import ImpexDefinition
from inlade.model.feeds import ReadOptions
from inlade.model.file_names import IMPEX_SUFFIX, REJECTS, holds_rejected_lines
from inlade.model.sources import FeedDefinition, FileFeed
from inlade.model.urls import file_name, is_url
from inlade.project.impex_binding import read_binding
from inlade.sources.paths import FileFinder
from inlade.sources.remote import Remote


def binding_of(options: ImpexDefinition, runs_code: bool = True) -> Binding:
    """The entry's own keys win over those of its binding file."""
    stored = read_binding(_relative(options.binding), runs_code) if options.binding else Binding()
    return replace(
        stored,
        properties={**stored.properties, **options.properties},
        locale=options.locale or stored.locale,
        files=options.files or stored.files,
    )


def script_of(
    options: ImpexDefinition, read: ReadOptions, feed: FeedDefinition, database: Database
) -> Script:
    binding = binding_of(options)
    if options.header:  # alone first, so that its faults are not blamed on a line of the files
        Script([stored_header(options, read, binding)], binding, database, options.skip_scripts)
    files = _files_of(options, read, feed, binding)
    return Script(files, binding, database, options.skip_scripts, interface=read.interface)


def script_for_planning(
    options: ImpexDefinition, read: ReadOptions, feed: FeedDefinition, database: Database
) -> Script | None:
    """Compile the script to learn its tables, running none of the project's code and downloading nothing."""
    try:
        binding = binding_of(options, runs_code=False)
        if options.header:
            files = [stored_header(options, read, binding)]
        elif not isinstance(feed, FileFeed) or any(map(is_url, feed.paths)):
            return None
        else:
            files = _files_of(options, read, feed, binding)
        return Script(files, binding, database, skip_scripts=True)
    except TransientError:
        raise
    except InladeError:
        return None  # the import will meet it too, and report it


def stored_header(options: ImpexDefinition, read: ReadOptions, binding: Binding) -> ImpexFile:
    """Parse `impex.header` over one empty row, as a header without any row is not compiled."""
    file = parse_text("", "impex.header", _reading(options, read, binding), options.header)
    return replace(file, blocks=tuple(replace(block, rows=[SplitRow(1, [""])]) for block in file.blocks))


def _files_of(
    options: ImpexDefinition, read: ReadOptions, feed: FeedDefinition, binding: Binding
) -> list[ImpexFile]:
    assert isinstance(feed, FileFeed)
    with closing(Remote(feed.source.access)) as remote:
        paths = FileFinder(remote).unpacked(pick_files(feed, remote))
        return parse_files(paths, options, read, binding, remote)


def parse_files(
    paths: Sequence[str], options: ImpexDefinition, read: ReadOptions, binding: Binding, remote: Remote
) -> list[ImpexFile]:
    reading, files = _reading(options, read, binding), []
    for path in paths:
        name, shown = file_name(path).lower(), path if is_url(path) else str(_relative(Path(path)))
        if name.endswith(f".{REJECTS}.csv"):
            raise UsageError(
                f"{shown} only lists rejected lines. Mend and run the {IMPEX_SUFFIX} file of that name."
            )
        if holds_rejected_lines(name):  # these are UTF-8, and have headers of their own
            files += read_files([shown], replace(reading, encoding=None), None, remote)
        else:
            files += read_files(
                [shown], reading, None if name.endswith(IMPEX_SUFFIX) else options.header, remote
            )
    return files


def _reading(options: ImpexDefinition, read: ReadOptions, binding: Binding) -> ImpexReadOptions:
    delimiter = (
        DELIMITER_NAMES.get(read.delimiter.lower(), read.delimiter)
        if read.delimiter
        else ImpexReadOptions.delimiter
    )
    locale = binding.locale or ImpexReadOptions.locale
    return ImpexReadOptions(binding.properties, locale, read.encoding, delimiter, options.skip_lines)


def _relative(path: Path) -> Path:
    """Return the path as messages should name it."""
    return Path(os.path.relpath(path)) if path.is_relative_to(Path.cwd()) else path
