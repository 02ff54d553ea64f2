"""The keys of a schedule that describe a hot folder."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

from inlade.formats.registry import FORMATS, PACKED_EXTENSIONS
from inlade.model.definitions import Mode
from inlade.model.file_names import compiled
from inlade.model.schedules import Completion, Route, Watch
from inlade.model.sources import FileFeed
from inlade.project import values
from inlade.project.definitions import ProjectImport
from inlade.project.document import Tree
from inlade.project.shapes import ClashError, Shape, about
from inlade.project.values import STRING, Names, ReadBy, at_least, one_or_list
from inlade.project.wording import advice, named


def _patterns(value: Tree) -> tuple[str, ...]:
    for pattern in (patterns := values.texts(value)):
        if "/" in pattern:
            raise ValueError("takes a pattern for names in the folder itself, without a slash.")
        compiled(pattern)
    return patterns


class RouteShape(Shape):
    """Which files go to which imports."""

    files: Annotated[tuple[str, ...], ReadBy(_patterns, one_or_list(STRING))] = about(
        "A pattern such as 'stock-{sequence}.csv', or a list of them.", ...
    )
    import_: Names = about("The imports of the plan that load such a file.", (), alias="import")
    priority: Annotated[int, at_least(None)] = about("Files of a higher one go first.", 0)


def routes_of(
    shapes: list[RouteShape] | None, folder: str, imports: Mapping[str, ProjectImport]
) -> tuple[Route, ...]:
    """`imports` are the plan's."""
    paths = {name: each.source.paths for name, each in imports.items() if isinstance(each.source, FileFeed)}
    if not paths:
        raise ClashError("watch", "needs an import in the plan whose `from` is a file.")
    inside = {name: own for name in paths if (own := [each for each in paths[name] if _is_in(folder, each)])}
    takers: dict[str, list[str]] = defaultdict(list)
    for name in inside or paths:
        for pattern in dict.fromkeys(
            pattern for path in inside.get(name, paths[name]) for pattern in name_patterns(path, folder)
        ):
            takers[pattern].append(name)
    if shapes is None:
        try:
            return tuple(
                Route(each, tuple(takers[each]), is_implied=True) for each in takers if compiled(each)
            )
        except ValueError as error:
            raise ClashError("watch", f"takes its patterns from each `from`, and one {error}") from None
    choices = {tuple(names) for names in takers.values()}
    routes = []
    for shape in shapes:
        for name in (each for each in shape.import_ if each not in paths):
            message = f"names {named(name)}, which is no import of files in this plan. {advice(name, paths)}"
            raise ClashError("routes", message)
        if not shape.import_ and len(choices) > 1:
            raise ClashError("routes", f"needs `import` for {shape.files[0]}, as the plan has several feeds.")
        routes += [Route(each, shape.import_ or min(choices), shape.priority) for each in shape.files]
    return tuple(routes)


def name_patterns(path: str, folder: str | None = None) -> Iterator[str]:
    """For the names of the files that a `from` means."""
    if path.rstrip("/") == folder or os.path.isdir(path):  # noqa: PTH112
        ends = ("", *PACKED_EXTENSIONS)
        yield from (f"*{each}{end}" for format in FORMATS for each in format.extensions for end in ends)
        yield "*.zip"
    else:
        yield Path(path).name


def _is_in(folder: str, path: str) -> bool:
    return bool({folder, glob.escape(folder)} & {path.rstrip("/"), path.rpartition("/")[0]})


def check_completion(watch: Watch, imports: Mapping[str, ProjectImport]) -> None:
    for name in sorted(watch.imports) if watch.completion is Completion.SETTLED else ():
        if imports[name].definition.prune or imports[name].definition.mode is Mode.REPLACE:
            raise ClashError(
                "watch",
                f"needs `complete: marker` or `complete: renamed`, as {name} removes the rows that a file "
                "lacks, and one whose sender has only stalled would look whole.",
            )
