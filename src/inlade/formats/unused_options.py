"""Refuses read options that mean nothing for a feed's format, as they show that it is read in another way."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from inlade.errors import OptionError
from inlade.formats.registry import CSV, Format, format_by_extension, is_workbook
from inlade.messages import advice, option, spell
from inlade.model.feeds import ReadOptions

logger = logging.getLogger("inlade")

_USES = {
    "delimiter": "CSV and TSV",
    "quote": "CSV and TSV",
    "encoding": "text files",
    "header_row": "CSV, TSV, fixed-width files and sheets",
    "column_names": "CSV, TSV and sheets",
    "records": "JSON and XML",
    "widths": "fixed-width files",
}
_FILE_OPTIONS = (*_USES, "format", "sheet")
# An import of CSV may be sent the same table saved as a workbook, which has one reading without these.
_OF_CSV_SYNTAX = ("delimiter", "quote", "encoding")


def check_file_options(options: ReadOptions, formats: Mapping[str, Format]) -> None:
    """`formats` has each file of one feed. An option that one of them uses is in order."""
    for name in _unused(options, formats.values()):
        file, format = next(iter(formats.items()))
        if name in _OF_CSV_SYNTAX and all(map(is_workbook, formats.values())):
            logger.warning(
                "%s is a workbook, so %s does not apply to it.", file, spell(option(name), options.interface)
            )
        else:
            raise OptionError(
                name,
                f"is for {_USES[name]}, but {file} is read as {format.name}. "
                + advice("Leave it out, or name the right format with {format}."),
            )


def refuse_file_options(options: ReadOptions, source: str) -> None:
    """For rows that come from no file."""
    for name in _FILE_OPTIONS:
        if _is_stated(options, name):
            raise OptionError(name, f"is for files, and not for {source}. Leave it out.")


def options_for(options: ReadOptions, own: Sequence[str], files: Sequence[str]) -> ReadOptions:
    """The options for one table's files, less those that are meant for other files of the same load."""
    if options.format or options.widths:
        return options
    here, anywhere = (
        _unused(options, {format_by_extension(file) or CSV for file in group}) for group in (own, files)
    )
    return without_options(options, set(here) - set(anywhere))


def without_options(options: ReadOptions, names: Iterable[str] = _FILE_OPTIONS) -> ReadOptions:
    """By default, without all that say how a file is laid out."""
    defaults = ReadOptions()
    return replace(options, **{name: getattr(defaults, name) for name in names})


def _unused(options: ReadOptions, formats: Iterable[Format]) -> list[str]:
    used = {name for format in formats for name in format.options}
    return [name for name in _USES if _is_stated(options, name) and name not in used]


def _is_stated(options: ReadOptions, name: str) -> bool:
    return getattr(options, name) not in (None, ())
