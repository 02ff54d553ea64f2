"""Opens files as one feed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa

from inlade.errors import FeedError, UsageError
from inlade.formats.api_pages import missing_pages, one_page_error
from inlade.formats.footers import without_footer
from inlade.formats.rare_fields import passed_through
from inlade.formats.registry import (
    Format,
    check_file_options,
    format_of,
    is_workbook,
    lacks_sheets,
    refuse_file_options,
)
from inlade.formats.rejects.detection import BYTE_ORDER_MARKS, choose_options
from inlade.formats.rejects.reader import restored_if_rejects
from inlade.formats.totals import without_totals
from inlade.messages import advice, option, spell
from inlade.model.feeds import ALL_SHEETS, Feed, PageCounts, ReadOptions
from inlade.model.plugins import load_plugin
from inlade.model.urls import WEB, is_url, split_url
from inlade.sources.partition_folders import with_partition_columns
from inlade.sources.paths import is_plugin_url
from inlade.sources.remote import Remote
from inlade.sources.streams import can_reopen, check_unchanged, open_file

logger = logging.getLogger("inlade")


@contextmanager
def open_files(
    paths: Sequence[str], options: ReadOptions, is_known: Callable[[str], bool], remote: Remote | None = None
) -> Iterator[Feed]:
    """Open the files as one feed. `is_known` says whether a header means something to the target table."""
    if not paths:
        raise UsageError("No file was named. Give a file, a folder, a glob, or - for standard input.")
    if options.renamed:
        from inlade.formats.renamed_headers import renamed_feed, renaming_test

        plain = replace(options, renamed=())
        with open_files(paths, plain, renaming_test(is_known, options.renamed), remote) as sent:
            yield renamed_feed(sent, options.renamed)
        return
    with ExitStack() as stack:
        remote = remote or stack.enter_context(closing(Remote()))
        parts = {path: (path, options) for path in paths}
        if options.sheet == ALL_SHEETS:
            parts = dict(part for path in paths for part in _sheets_as_parts(path, options, remote))
        warned: set[str] = set()
        formats: dict[str, Format] = {}
        page_counts: dict[str, PageCounts] = {}

        @contextmanager
        def open_one(part: str, keep_totals: bool = False) -> Iterator[Feed]:
            path, part_options = parts[part]
            if is_plugin_url(path):
                from inlade.formats.frames import call_plugin, open_frame

                rows_of = load_plugin("sources", split_url(path).scheme)
                with open_frame(call_plugin(rows_of, remote.access.given(path), path), path) as feed:
                    yield feed
                return
            with open_file(path, remote) as opened:
                file, part_options = choose_options(opened, part_options)
                format = formats[path] = format_of(file, part_options)
                if (
                    part_options.sheet not in (None, ALL_SHEETS)
                    and lacks_sheets(format)
                    and path not in warned
                ):
                    warned.add(path)  # one of several files is opened more than once
                    sheet = spell(option("sheet"), part_options.interface)
                    logger.warning("%s is no workbook, so %s does not apply to it.", path, sheet)
                feed = restored_if_rejects(format.load_reader()(file, part_options, is_known))
                if feed.layout.next_page and is_url(path) and split_url(path).scheme in WEB:
                    raise one_page_error(path, f"field {feed.layout.next_page}")
                if feed.page_counts:
                    page_counts[part] = feed.page_counts
                if is_workbook(format) or file.start.startswith(BYTE_ORDER_MARKS):
                    feed = replace(feed, layout=replace(feed.layout, byte_order_mark=True))
                if format.name == "parquet":
                    feed = with_partition_columns(feed, path)
                may_be_report = "keep_totals" in format.options and not feed.layout.is_rejects_file
                if may_be_report and part_options.footer_rows != 0:
                    feed = without_footer(feed, part_options)
                if may_be_report and not (keep_totals or part_options.keep_totals):
                    reopen = partial(open_one, part, keep_totals=True) if can_reopen(path) else None
                    feed = without_totals(feed, file, reopen)
                yield feed

        if len(parts) == 1:
            feed = stack.enter_context(open_one(next(iter(parts))))
        else:
            from inlade.sources.combine_files import FeedUnion

            def reopens(part: str) -> bool:
                return can_reopen(parts[part][0]) and not is_plugin_url(part)

            union = FeedUnion(list(parts), open_one, stack, reopens, options.children)
            feed = stack.enter_context(closing(union)).feed()
        if not feed.layout.next_page and (field := missing_pages(page_counts.values())):
            feed = replace(feed, layout=replace(feed.layout, next_page=field))
        if not formats:
            refuse_file_options(options, f"the rows of {paths[0]}")
        elif not feed.layout.is_rejects_file:  # a rejects file is loaded with its feed's options
            check_file_options(options, formats)

        def checked(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            yield from batches
            check_unchanged(paths, remote)

        yield replace(feed, batches=passed_through(feed.batches, checked))


def sheets_of(path: str, options: ReadOptions, remote: Remote) -> list[str] | None:
    """The sheet that the options name, or else all visible, non-empty ones. None for other formats."""
    if not can_reopen(path) or is_plugin_url(path):
        return None
    with open_file(path, remote) as file:
        if not is_workbook(format_of(file, options)):
            return None
        from inlade.formats.sheets.reader import filled_sheets, sheet_named

        is_named = options.sheet and options.sheet != ALL_SHEETS
        return [sheet_named(file, str(options.sheet))] if is_named else filled_sheets(file)


def _sheets_as_parts(
    path: str, options: ReadOptions, remote: Remote
) -> Iterator[tuple[str, tuple[str, ReadOptions]]]:
    if not can_reopen(path):
        raise UsageError(
            advice("{sheet:'*'} reads a workbook several times, so it needs a file and not a pipe.")
        )
    sheets = sheets_of(path, options, remote)
    if sheets == []:
        raise FeedError(f"{path} is empty: no sheet has a header row.")
    if sheets is None:
        yield path, (path, options)
    for sheet in sheets or ():
        yield f"{path}[{sheet}]", (path, replace(options, sheet=sheet))
