"""Reads the entries of `sources`."""

from typing import Annotated, Self, cast

from pydantic import ValidationInfo, model_validator

from inlade.model.plans import SOURCE_PREFIX
from inlade.model.sources import Source
from inlade.project.definitions import Scheduling
from inlade.project.paths import absolute_folder
from inlade.project.sections.connections import AccessShape
from inlade.project.sections.schedules import Schedules, schedules_of
from inlade.project.yaml.base_model import Entry, KeyConflictError, about
from inlade.project.yaml.values import Hook, Location, Seconds, Text, Texts, at_least, one_of

_MOST_THREADS = 64


class SourceShape(AccessShape):
    """A database, a folder or a function, which is extracted into the lake."""

    connection: Text | None = about("The database, by its name in `connections`.")
    path: Location | None = about("A folder of feeds, here or at a URL.")
    python: Hook | None = about("MODULE:FUNCTION that yields dicts, or returns a frame.")
    tables: Texts = about("Tables or patterns to ingest, besides those that imports read.", ())
    threads: Annotated[int, at_least(1)] = about("How many feeds are read at once.", Source.threads)
    refresh: Annotated[str, one_of(["on_demand", "scheduled"])] = about(
        "Whether an import extracts first, or reads what the lake holds.", "on_demand"
    )
    retries: Annotated[int, at_least(0)] = about("Attempts after a fault that may pass.", Source.retries)
    connect_timeout: Seconds = about("How long connecting may take.", Source.connect_timeout)
    query_timeout: Seconds = about("How long reading one table or query may take.", Source.query_timeout)
    wait_timeout: Seconds = about("How long to wait for another run's extract.", Source.wait_timeout)
    schedule: Schedules = about("When workers extract it; or a list of such schedules.", [])
    late_after: Seconds | None = about("It is late once no scheduled extract has read new data for so long.")

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if not self.stated_one(("connection", "path", "python")):
            raise ValueError("needs `connection`, `path` or `python`.")
        if self.connection:
            cast(Entry, info.context).require_declared("connection", self.connection)
        else:
            keys = ("tables", "retries", "connect_timeout", "query_timeout")
            self.forbid(keys, "is for a source with a `connection`.")
        if self.threads > _MOST_THREADS:
            raise KeyConflictError("threads", f"is at most {_MOST_THREADS}.")
        return self


def read_source(entry: Entry) -> tuple[Source, Scheduling]:
    shape = SourceShape.model_validate(entry.tree, context=entry)
    source = entry.sources[entry.keys[-1]] = shape.build(
        Source,
        name=entry.keys[-1],
        folder=shape.path and absolute_folder(entry.document.folder, shape.path),
        access=shape.access(entry, filter(None, [shape.path])),
        function=entry.hook(shape.python),
        is_scheduled=shape.refresh == "scheduled",
    )
    schedules = schedules_of(shape.schedule, f"{SOURCE_PREFIX}{source.name}", entry, {})
    return source, Scheduling(schedules, shape.late_after, entry.place)
