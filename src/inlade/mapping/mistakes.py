"""What is wrong with an import's definition: the first mistake, or all of them with their keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from inlade.errors import UsageError


@dataclass(frozen=True)
class Mistake:
    keys: tuple[str, ...]  # the way to it from the import, as a project file has it
    message: str


class Mistakes:
    """Unless it is `collecting`, the first mistake is raised."""

    def __init__(self, collecting: bool = False) -> None:
        self.collecting = collecting
        self.found: list[Mistake] = []
        self._keys: tuple[str, ...] = ()

    @contextmanager
    def at(self, *keys: str) -> Iterator[None]:
        """A mistake ends this block only. The keys go on from those of the block around it."""
        outer = self._keys
        self._keys = (*outer, *keys)
        try:
            yield
        except UsageError as error:
            if not self.collecting:
                raise
            self.found.append(Mistake(self._keys, str(error)))
        finally:
            self._keys = outer

    def add(self, message: str, *keys: str) -> None:
        with self.at(*keys):
            raise UsageError(message)
