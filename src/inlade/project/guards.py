"""An import's `guards`."""

from inlade.model.guards import Guard
from inlade.project.shapes import Shape, about
from inlade.project.values import Flag


class GuardsShape(Shape):
    """A guard that is false never stops this import."""

    columns: Flag = about("A column that the last load filled is no longer in the feed.", True)
    cleared: Flag = about("A column is empty in every row, and would clear stored values.", True)
    rejects: Flag = about("More than half of the rows are rejected.", True)
    shrink: Flag = about("`replace` would leave under half of the rows, or an export none.", True)
    order: Flag = about("A file is older than one that has been loaded.", True)
    repeat: Flag = about("An append would add what it has added before.", True)
    cursor: Flag = about("The source of an append has gone back.", True)
    emptied: Flag = about("The table of an incremental import has lost over half of its rows.", True)
    stale: Flag = about("The latest extract of a scheduled source failed.", True)

    def switched_off(self) -> frozenset[Guard]:
        return frozenset(guard for guard in Guard if not getattr(self, guard))
