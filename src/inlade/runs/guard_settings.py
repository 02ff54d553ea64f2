"""What the guards must know of an import of a project, and of the request that runs it."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import takewhile

from inlade.ingest.naming import digest_of
from inlade.loading.guards.baseline import UPLOAD
from inlade.loading.guards.checks import GuardSettings
from inlade.model.definitions import ImportDefinition
from inlade.model.plans import Request
from inlade.model.schedules import Watch
from inlade.model.sources import FeedDefinition, FileFeed, QueryFeed, SqlFeed, is_incremental
from inlade.project.definitions import ProjectFile, ProjectImport
from inlade.project.requests import given_files
from inlade.sources.archives import split_member

# What decides which rows are written, and with which values.
_MAPPING = (
    "mode",
    "key",
    "key_ignores_case",
    "key_nulls_match",
    "columns",
    "empty",
    "where",
    "checks",
    "split",
)
_CASTING = ("nulls", "decimal", "thousands", "date_format", "timezone", "verbatim")


def guard_settings(
    project: ProjectFile, request: Request, entry: ProjectImport, feed_name: str, later_files: Sequence[str]
) -> GuardSettings:
    feed, is_given = entry.source, bool(given_files(project, request, entry.name))
    reads_whole_files = isinstance(feed, FileFeed) and not feed.is_incremental
    is_whole_upload = bool(request.upload) and request.prune and reads_whole_files
    watches = (schedule.rule for schedule in project.schedules if isinstance(schedule.rule, Watch))
    arrival = request.arrival if is_given else None
    return GuardSettings(
        accepted=request.accept,
        is_own_feed=not request.files or is_whole_upload,
        is_incremental=is_incremental(feed) and not is_given,
        is_of_files=is_given or isinstance(feed, FileFeed),
        feed=feed_name,
        selection=UPLOAD if request.upload else "" if is_given else _selection(feed),
        mapping=mapping_digest(entry.definition),
        patterns=tuple(
            route.pattern for watch in watches for route in watch.routes if entry.name in route.imports
        ),
        later_files=tuple(later_files),
        is_arrival=bool(arrival),
        grown_from=arrival.grown_from if arrival else None,
        name_depth=_name_depth(feed.paths) if isinstance(feed, FileFeed) and not is_given else 1,
    )


def mapping_digest(definition: ImportDefinition) -> str:
    stated = {name: getattr(definition, name) for name in _MAPPING}
    stated |= {name: getattr(definition.read, name) for name in _CASTING}
    stated |= {name: str(getattr(definition.hooks, name) or "") for name in ("transform", "transform_batch")}
    return digest_of(_without_defaults(stated))


def _without_defaults(value: object) -> object:
    """So that neither the order of keys, nor an option that a later release adds, changes a digest."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        stated = ((name, own) for name, own in value.items() if own not in (None, False, (), {}))
        return sorted((name, _without_defaults(own)) for name, own in stated)
    return list(map(_without_defaults, value)) if isinstance(value, tuple) else value


def _selection(feed: FeedDefinition) -> str:
    stated: list[object] = [feed.query] if isinstance(feed, QueryFeed) else []
    if isinstance(feed, SqlFeed):
        stated = [feed.query, feed.select, feed.exclude]
    return digest_of(*stated) if any(stated) else ""


def _name_depth(paths: Sequence[str]) -> int:
    """Of `feeds/*/stock.csv`, the last two parts tell its files apart."""
    split = [split_member(path)[0].rstrip("/").split("/") for path in paths]
    levels = zip(*(parts[:-1] for parts in split), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1 and glob.escape(names[0]) == names[0], levels)
    return max(map(len, split)) - len(list(shared))
