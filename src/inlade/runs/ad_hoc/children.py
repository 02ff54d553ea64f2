"""Divides the options of a load among the levels of its documents: `lines/qty` is a column of `lines`."""

import re
from collections.abc import Mapping
from typing import Any, cast

from inlade.errors import OptionError
from inlade.mapping.names import listed
from inlade.messages import advice
from inlade.model.options import LoadOptions, parse_names

_OF_EVERY_LEVEL = ("duplicates", "empty", "new_columns", "strict", "cascade", "bulk_fk_check")
_NAMES = ("key", "group_by", "position", "ignore_column", "foreign_key")
_BY_COLUMN = ("map", "on_insert", "if_unknown")
_ONE_COLUMN = ("version_column", "touch_column")


def options_by_level(options: LoadOptions) -> dict[str, LoadOptions]:
    """Return the options of each level by its path, which is empty for the top. A child's has `table`."""
    stated: dict[str, Any] = dict(options)
    tables = _child_tables(options)
    shared = {name: stated[name] for name in _OF_EVERY_LEVEL if name in stated}
    levels: dict[str, dict[str, Any]] = {path: shared | {"table": table} for path, table in tables.items()}
    levels[""] = {name: stated[name] for name in stated.keys() - {*_NAMES, *_BY_COLUMN, *_ONE_COLUMN}}

    def owner(column: str) -> tuple[dict[str, Any], str]:
        path = max((path for path in tables if column.startswith(f"{path}/")), key=len, default="")
        return levels[path], column.removeprefix(f"{path}/") if path else column

    for name in _NAMES:
        for level, column in map(owner, parse_names(stated.get(name, ()), name)):
            level.setdefault(name, []).append(column)
    for name in _BY_COLUMN:
        for target, value in stated.get(name, {}).items():
            level, column = owner(target)
            level.setdefault(name, {})[column] = value
    for name in stated.keys() & _ONE_COLUMN:
        level, column = owner(stated[name])
        level[name] = column
    for name in levels[""].keys() & {"position", "foreign_key"}:
        example = f"{next(iter(tables), 'LIST')}/{levels[''][name][0].rpartition('/')[2]}"
        raise OptionError(name, advice("takes a column of a {child}, after its list's name: {}.", example))
    for path, mode in _by_list(options, "child_mode", "replace").items():
        levels[_known(path, tables, "child_mode")]["mode"] = mode
    _set_pruning(options, tables, levels)
    if not any("group_by" in level for level in levels.values()):
        for path in tables:
            _shorten_headers(path, levels[path].get("map", {}))
    return cast(dict[str, LoadOptions], levels)


def _by_list(options: Mapping[str, object], name: str, example: str) -> dict[str, str]:
    stated = options.get(name, {})
    if not isinstance(stated, Mapping) or not all(
        isinstance(text, str) and text.strip() for pair in stated.items() for text in pair
    ):
        raise OptionError(name, f"takes a dict by the list's name, such as {{'lines': {example!r}}}.")
    return dict(stated)


def _child_tables(options: LoadOptions) -> dict[str, str]:
    tables = _by_list(options, "child", "order_line")
    for path in tables:
        if not all(step.strip() for step in path.split("/")):
            raise OptionError("child", f"has an empty name in {path!r}.")
        if (parent := path.rpartition("/")[0]) and parent not in tables:
            raise OptionError(
                "child",
                f"names {path}, a list within the list {parent}, which needs a table too. "
                f"If {parent} is a single object, write {path.replace('/', '.')}.",
            )
    if "reject_unit" in options and not tables:
        raise OptionError("reject_unit", advice("is for documents, and no {child} is given."))
    return tables


def _known(path: str, tables: Mapping[str, str], name: str) -> str:
    if path not in tables:
        others = f" The lists are {listed(tables)}." if tables else ""
        raise OptionError(name, advice("names {}, which is the list of no {child}.{}", path, others))
    return path


def _set_pruning(options: LoadOptions, tables: Mapping[str, str], levels: dict[str, dict[str, Any]]) -> None:
    """A level that prunes has those below it prune too, as a row cannot go while its children stay."""
    named = parse_names(options.get("prune_child", ()), "prune_child")
    starts = tuple(f"{_known(path, tables, 'prune_child')}/" for path in named)
    limit = {"max_prune": options["max_prune"]} if "max_prune" in options else {}
    for path in tables:
        if (options.get("prune") or f"{path}/".startswith(starts)) and levels[path].get("mode") != "replace":
            levels[path] |= {"prune": True, **limit}
    if named and not options.get("prune"):
        levels[""].pop("max_prune", None)


def _shorten_headers(path: str, mappings: dict[str, str]) -> None:
    """Let a child's header be named as a rejects file has it, with its list's path before it."""
    for target, headers in mappings.items():
        mappings[target] = re.sub(rf"(^|,) *{re.escape(path)}/", r"\1", headers)
