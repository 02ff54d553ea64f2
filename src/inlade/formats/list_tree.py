"""The tree of lists that `ReadOptions.children` names, as readers look for them."""

from collections.abc import Iterator, Sequence

from inlade.model.feeds import ancestors
from inlade.model.names import loose


class ListTree:
    """One list, with the lists in its records. The root stands for the top level, and has an empty path."""

    def __init__(self, paths: Sequence[str] = (), path: str = "") -> None:
        self.path = path
        self.name = path.rpartition("/")[2]
        self.prefix = f"{path}/" if path else ""
        self.value_field = self.name.rpartition(".")[2]  # the one field of an item that is a plain value
        self.lists = [ListTree(paths, inner) for inner in paths if inner.rpartition("/")[0] == path]
        self._by_name = {loose(inner.name): inner for inner in self.lists}
        self._holders = {loose(outer): inner for inner in self.lists for outer in ancestors(inner.name)}

    def __iter__(self) -> Iterator["ListTree"]:
        """This level, and all below it, depth first."""
        yield self
        for inner in self.lists:
            yield from inner

    def list_at(self, field: str) -> "ListTree | None":
        """The list that a record's field is. A field within an object has a dotted name."""
        return self._by_name.get(loose(field)) if self.lists else None

    def list_within(self, field: str) -> "ListTree | None":
        """A list that lies within this field, as `details.items` does in `details`."""
        return self._holders.get(loose(field)) if self._holders else None

    def is_in_list(self, steps: Sequence[str]) -> bool:
        """Whether these steps from a record lead to one of its lists, or into one."""
        return any(self.list_at(".".join(steps[:end])) for end in range(1, len(steps) + 1))

    def owner_of(self, header: str) -> "ListTree":
        """The level whose rows have this header. A list's own column belongs to its parent."""
        return next((inner.owner_of(header) for inner in self.lists if header.startswith(inner.prefix)), self)
