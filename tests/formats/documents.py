"""Shows a feed of documents by record, and checks what its form promises."""

import re

from formats.reading import drain

from inlade.formats.list_tree import ListTree
from inlade.model.documents import RECORD
from inlade.model.feeds import ABSENT, CELLS, FAULT, ReadOptions
from inlade.model.names import loose
from inlade.sources.files import open_files

CHILDREN = ("lines", "lines/taxes")
KNOWN = ("number", "note", "lines/sku", "lines/qty", "lines/taxes/rate")


def knowing(*headers):
    names = set(map(loose, headers))
    return lambda header: loose(header) in names


def read_documents(*paths, children=CHILDREN, known=KNOWN, **options):
    options = ReadOptions(children=children, **options)
    with open_files([str(path) for path in paths], options, knowing(*known, *children)) as feed:
        return drain(feed)


def by_record(feed, children=CHILDREN):
    """Each row's id, and its filled cells under their names within the level."""
    top, columns, shown = ListTree(children), feed.layout.columns, []
    assert columns[0] == RECORD
    assert set(children) <= set(columns)
    for row in feed.table.to_pylist():
        path = re.sub(r"^#\d+/?|\[\d+\]", "", row[RECORD])
        filled = {name: row[name] for name in columns[1:] if row[name] not in (None, "")}
        assert {top.owner_of(name).path for name in [*filled, *(row[ABSENT] or ())]} <= {path}
        assert (row[CELLS] or [None])[0] == (row[RECORD] if row[FAULT] else None)
        shown.append((row[RECORD], {name.rpartition("/")[2]: cell for name, cell in filled.items()}))
    return shown
