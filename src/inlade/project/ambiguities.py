"""Values that are read as false, and may have been meant as a name."""

from collections.abc import Iterator

from inlade.project.definitions import Keys, Problem
from inlade.project.document import Document, Scalar, Tree
from inlade.project.shapes import Entry, problem_at

_FALSE_OR_NAME = ("no", "off")


def ambiguities(entry: Entry) -> Iterator[Problem]:
    if entry.keys[0] == "imports" and isinstance(entry.tree, dict):
        yield from _of_feed(entry.document, (*entry.keys, "from"), entry.tree.get("from"))


def _of_feed(document: Document, keys: Keys, feed: Tree | None) -> Iterator[Problem]:
    if not isinstance(feed, dict) or "path" in feed:  # files have no cursor column
        return
    if isinstance(value := feed.get("incremental"), Scalar) and value.text.lower() in _FALSE_OR_NAME:
        yield problem_at(
            document,
            (*keys, "incremental"),
            f"is `{value.text}`, which is read as false, so each run reads all rows. For a cursor column of "
            f"that name, write `{{column: {value.text}}}`. Otherwise write `false`.",
        )
