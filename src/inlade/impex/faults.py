"""Why a line is not written."""

from collections.abc import Callable


class LineError(Exception):
    """Its text is the reject's reason. Rejects are grouped by reason, so that leaves the value out."""

    def __init__(self, reason: str, column: str | None = None, value: str | None = None) -> None:
        super().__init__(reason)
        self.column = column
        self.value = value

    def at(self, column: str, value: str | None) -> "LineError":
        return LineError(str(self), column, value)


class UnresolvedError(LineError):
    """The line needs a row that a later line may yet create."""

    def __init__(
        self, reason: str, column: str | None, value: str | None, may_have_come: Callable[[], object]
    ) -> None:
        super().__init__(reason, column, value)
        self.may_have_come = may_have_come  # far cheaper than running the line again
