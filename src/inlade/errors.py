"""Every error that Inlade raises on purpose. Each text says what, where and what to try."""


class InladeError(Exception):
    """The root: an expected failure, shown without a traceback."""


class UsageError(InladeError):
    """An option, name or definition is wrong. Nothing was written."""


class NotFoundError(UsageError):
    """There is no run, plan or user of that number or name."""


class NoSuchRunError(NotFoundError):
    def __init__(self, number: int, history: str) -> None:
        super().__init__(number, history)
        self.number, self.history = number, history

    def __str__(self) -> str:
        return f"There is no run {self.number} in {self.history}. `inlade runs` lists the runs."


class FeedError(InladeError):
    """A feed cannot be read as a whole, or can be read in more than one way."""


class TargetError(InladeError):
    """The database failed, or refused more than a row."""


class TransientError(TargetError):
    """A fault that may pass: a lost connection, a deadlock, a lock time-out."""


class StorageError(InladeError):
    """Inlade's own files cannot be written or read."""


class DamagedFileError(StorageError):
    """One of Inlade's own files is missing, or is not as it was written."""


class GuardError(InladeError):
    """A limit or check stopped an import before it committed. `guard` names one that can be accepted."""

    def __init__(self, message: str, guard: str | None = None) -> None:
        super().__init__(message)
        self.guard = guard


class HookError(InladeError):
    """A user's hook raised an exception, or returned the wrong thing."""


class Reject(Exception):
    """Raise it in a `transform` hook to reject the row, or in `on_changes` to refuse the change set."""

    def __init__(self, reason: str = "rejected by a hook", column: str | None = None) -> None:
        super().__init__(reason)
        self.column = column
