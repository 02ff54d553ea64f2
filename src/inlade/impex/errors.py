"""Defines the errors that stop an ImpEx header or reject a line."""

from collections.abc import Callable


class HeaderError(Exception):
    """A header does not fit the tables. Whoever catches it adds the file and line."""


class LineError(Exception):
    """A line is rejected. Rejects are grouped by their reason, so the reason leaves the value out."""

    def __init__(self, reason: str, column: str | None = None, value: str | None = None) -> None:
        super().__init__(reason)
        self.column = column
        self.value = value


class UnresolvedError(LineError):
    """The line waits for a row that a later line may yet create, or remove."""

    def __init__(
        self, reason: str, value: str | None, may_succeed: Callable[[], object], may_be_hidden: bool = False
    ) -> None:
        super().__init__(reason, None, value)
        self.may_be_hidden = may_be_hidden  # the row may exist, behind row security
        self.may_succeed = may_succeed  # far cheaper than running the line again
