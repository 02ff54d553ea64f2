"""What to run, as the command line chose it."""

from dataclasses import dataclass


class BenchmarkError(Exception):
    """A method could not run, or left the wrong rows. No figure is reported for its scenario."""


@dataclass(frozen=True)
class Options:
    rows: tuple[int, ...]  # empty for each scenario's own sizes
    rounds: int
    methods: tuple[str, ...]

    def chosen(self, methods):
        return [method for method in methods if method.name in self.methods]
