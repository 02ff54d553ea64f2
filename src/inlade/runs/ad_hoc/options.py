"""Turns the options of a load into definitions."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TypeVar, cast

from inlade.errors import OptionError, UsageError
from inlade.mapping.names import loose, nearest
from inlade.messages import advice
from inlade.model.child_imports import as_child, default_mode, with_children
from inlade.model.definitions import (
    WRITER_COUNT,
    ColumnRule,
    Connection,
    Duplicates,
    Empty,
    IfUnknown,
    ImportDefinition,
    Limit,
    LookupRule,
    Mode,
    NewColumns,
    Partitions,
    Prune,
)
from inlade.model.documents import RejectUnit
from inlade.model.feeds import ReadOptions
from inlade.model.options import FOOTER_ROWS, POSITIVE, LoadOptions, parse_names, parse_pause, parse_seconds
from inlade.model.record_types import parse_record_types
from inlade.model.tables import TableName, parse_table_name
from inlade.model.urls import Access, is_url, split_url

Choice = TypeVar("Choice", bound=StrEnum)

_OF_DOCUMENTS = ("child", "group_by", "position", "foreign_key", "child_mode", "prune_child", "reject_unit")


def check_names(options: Mapping[str, object]) -> None:
    for name in options.keys() - LoadOptions.__annotations__.keys():
        near = nearest(name, LoadOptions.__annotations__)
        raise UsageError(f"There is no option {name!r}." + (f" Did you mean {near}?" if near else ""))
    for name, value in options.items():
        # The text "false" would count as true, and `prune` would then delete rows.
        if LoadOptions.__annotations__[name] is bool and value not in (True, False):
            raise OptionError(name, f"takes True or False, not {value!r}.")


def connection_of(into: str | os.PathLike[str] | None, options: LoadOptions) -> Connection:
    url = os.environ.get("INLADE_INTO") if into is None else os.fspath(into)
    if not url:
        raise UsageError(advice("Name the database with {into}, or in $INLADE_INTO."))
    connection = Connection(url)
    if "ledger" in options:
        ledger = options["ledger"]
        connection = replace(
            connection, ledger=None if ledger == "off" else parse_table_name(ledger, "ledger")
        )
    if "lock_timeout" in options:
        connection = replace(connection, lock_timeout=parse_seconds(options["lock_timeout"], "lock_timeout"))
    return connection


def access_of(paths: Sequence[str], options: LoadOptions) -> Access:
    for url in filter(is_url, paths):
        try:
            split_url(url)
        except ValueError as error:
            raise UsageError(f"A source's URL {error}") from None
    known_hosts, key = (
        str(file) if file else None for file in (options.get("known_hosts"), options.get("ssh_key"))
    )
    headers = tuple(options.get("http_headers", {}).items())
    return Access((), headers, known_hosts, key).with_secrets_of(paths)


def definition_of(
    table: TableName, options: LoadOptions, read: ReadOptions | None = None
) -> ImportDefinition:
    """`read` takes the place of the reading options, where they differ from table to table."""
    read = read or read_options(options)
    if options.keys().isdisjoint(_OF_DOCUMENTS):
        return _level(table, options, read)
    from inlade.runs.ad_hoc.children import options_by_level

    levels = options_by_level(options)
    return _with_levels_below(_level(table, levels.pop(""), read), "", levels)


def _with_levels_below(
    parent: ImportDefinition, path: str, levels: Mapping[str, LoadOptions]
) -> ImportDefinition:
    children = []
    for child_path, options in levels.items():
        above, _, name = child_path.rpartition("/")
        if above != path:
            continue
        is_keyed = "key" in options or "prune" in options or parent.reject_unit is RejectUnit.ROW
        mode = _choice(Mode, options.get("mode", default_mode(parent, is_keyed)), "child_mode")
        table = parse_table_name(str(options["table"]), "child")
        alone = _level(table, cast(LoadOptions, {**options, "mode": mode}), parent.read)
        pairs = (column.partition("=") for column in options.get("foreign_key", ()))
        link = [(column.strip(), referenced.strip() or None) for column, _, referenced in pairs]
        children.append(_with_levels_below(as_child(parent, name, alone, link), child_path, levels))
    return with_children(parent, children)


def _level(table: TableName, options: LoadOptions, read: ReadOptions) -> ImportDefinition:
    if "max_prune" in options and not options.get("prune"):
        raise OptionError("max_prune", advice("limits {prune}, which is not given."))
    writers = WRITER_COUNT.parse(options.get("writers", 1), "writers")
    if options.get("atomic") and writers > 1:
        raise OptionError("atomic", advice("is one transaction, and {writers} makes several. Choose one."))
    commit_every = (
        POSITIVE.parse(options["commit_every"], "commit_every") if "commit_every" in options else None
    )
    if options.get("atomic") and commit_every:
        raise OptionError(
            "atomic", advice("is one transaction, and {commit_every} makes several. Choose one.")
        )
    prune_limit = Limit.parse(options["max_prune"], "max_prune") if "max_prune" in options else None
    new_columns = (
        _choice(NewColumns, options["new_columns"], "new_columns") if "new_columns" in options else None
    )
    return ImportDefinition(
        name=str(table),
        table=table,
        read=read,
        mode=_choice(Mode, options.get("mode", "upsert"), "mode"),
        key=parse_names(options.get("key", ()), "key"),
        columns=_column_rules(options),
        duplicates=_choice(Duplicates, options["duplicates"], "duplicates")
        if "duplicates" in options
        else None,
        empty=_choice(Empty, options.get("empty", "null"), "empty"),
        new_columns=NewColumns.of(new_columns, options.get("strict") or None),
        create=options.get("create", False),
        prune=Prune(limit=prune_limit) if options.get("prune") else None,
        cascade=options.get("cascade", False),
        version_column=options.get("version_column"),
        touch_column=options.get("touch_column"),
        max_rejects=Limit.parse(options["max_rejects"], "max_rejects") if "max_rejects" in options else None,
        rejects_file=Path(options["rejects"]) if "rejects" in options else None,
        partitions=Partitions(Partitions.parse_count(options["partitions"]))
        if "partitions" in options
        else None,
        writers=writers,
        commit_every=commit_every,
        pause=parse_pause(options.get("pause", 0)),
        bulk_fk_check=bool(options["bulk_fk_check"]) if "bulk_fk_check" in options else None,
        group_by=parse_names(options.get("group_by", ()), "group_by"),
        reject_unit=_choice(RejectUnit, options.get("reject_unit", "document"), "reject_unit"),
    )


def read_options(options: LoadOptions) -> ReadOptions:
    nulls: str | Sequence[str] = options.get("null", ())
    widths: str | Sequence[str | int] = options.get("widths", ())
    if (short_rows := options.get("short_rows")) not in (None, "reject", "pad"):
        raise OptionError("short_rows", f"takes reject or pad, not {short_rows!r}.")
    footer_rows = options.get("footer_rows")
    return ReadOptions(
        format=options.get("format"),
        delimiter=options.get("delimiter"),
        encoding=options.get("encoding"),
        header_row=POSITIVE.parse(options["header_row"], "header_row") if "header_row" in options else None,
        sheet=str(options["sheet"]) if "sheet" in options else None,
        records=options.get("records"),
        widths=tuple(widths.split(",") if isinstance(widths, str) else map(str, widths)),
        nulls=(nulls,) if isinstance(nulls, str) else tuple(nulls),
        decimal=options.get("decimal"),
        thousands=options.get("thousands"),
        percent=options.get("percent"),
        percent_signs=options.get("percent") == "points",
        currency=options.get("currency"),
        date_format=options.get("date_format"),
        timezone=options.get("timezone"),
        verbatim=options.get("verbatim", False),
        keep_totals=options.get("keep_totals", False),
        quote=options.get("quote"),
        escape=options.get("escape"),
        short_rows=short_rows,
        footer_rows=None if footer_rows is None else FOOTER_ROWS.parse(footer_rows, "footer_rows"),
        record_types=parse_record_types(options.get("record_types", {})),
        column_names=parse_names(options.get("column_names", ()), "column_names"),
    )


def _column_rules(options: LoadOptions) -> dict[str, ColumnRule]:
    rules: dict[str, ColumnRule] = {}
    stated = [_mapping(target, source) for target, source in options.get("map", {}).items()]
    stated += [
        (name, ColumnRule(sql=sql, insert_only=True)) for name, sql in options.get("on_insert", {}).items()
    ]
    for name, rule in stated:
        if name in rules:
            raise UsageError(advice("{} is given two values. Keep one {map} or {on_insert} for it.", name))
        rules[name] = rule
    for option, names, rule in (
        ("position", options.get("position", ()), ColumnRule(position=True)),
        ("ignore_column", options.get("ignore_column", ()), ColumnRule(ignored=True)),
    ):
        for name in parse_names(names, option):
            if rules.setdefault(name, rule) is not rule:
                raise OptionError(option, f"names {name}, which another option fills. Keep one of them.")
    for column, action in options.get("if_unknown", {}).items():
        name = next((name for name in rules if loose(name) == loose(column)), column)
        rules[name] = replace(
            rules.get(name, ColumnRule()), if_unknown=_choice(IfUnknown, action, "if_unknown")
        )
    return rules


def _mapping(target: str, source: str) -> tuple[str, ColumnRule]:
    """Parse `column=header`, or `column(parent's columns)=headers` for a look-up."""
    match = re.fullmatch(r"(.*\S)\((.+)\)", target.strip())
    if match is None:
        return target, ColumnRule(source=source)
    names = [name.strip() for name in match[2].split(",")]
    sources = [header.strip() for header in source.split(",")] if len(names) > 1 else [source]
    if len(sources) != len(names):
        raise OptionError("map", f"{target}={source} needs one header for each of the {len(names)} columns.")
    by = tuple((name, ColumnRule(source=header)) for name, header in zip(names, sources, strict=True))
    return match[1], ColumnRule(lookup=LookupRule(by))


def _choice(choices: type[Choice], value: str, name: str) -> Choice:
    try:
        return choices(value)
    except ValueError:
        raise OptionError(name, f"takes {', '.join(choices)}, not {value!r}.") from None
