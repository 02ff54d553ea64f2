"""Defines every error that Inlade raises on purpose. Each message says what, where, and what to try."""

from collections.abc import Iterator
from contextlib import contextmanager

from inlade.messages import Interface, Option, option, options_of, spell


class InladeError(Exception):
    """The base class. An expected failure, which is shown without a traceback."""

    interface = Interface.FLAGS  # decides whether the message names flags or a project file's keys

    @property
    def message(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return self.message if self.interface is Interface.FLAGS else spell(self.message, self.interface)

    @property
    def options(self) -> tuple[Option, ...]:
        """The options that the message names, in its order."""
        return options_of(self.message)


class UsageError(InladeError):
    """An option, name or definition is wrong. Nothing was written."""


class OptionError(UsageError):
    """One option has a wrong value, or does not go with another. `fault` is the rest of the sentence."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)
        self.option, self.fault = name, fault

    @property
    def message(self) -> str:
        return option(self.option) + " " + self.fault


class NotFoundError(UsageError):
    """There is no run, plan or user of that number or name."""


class NoSuchRunError(NotFoundError):
    def __init__(self, number: int, history: str) -> None:
        super().__init__(number, history)
        self.number, self.history = number, history

    @property
    def message(self) -> str:
        return f"There is no run {self.number} in {self.history}. `inlade runs` lists the runs."


class FeedError(InladeError):
    """A feed cannot be read as a whole, or can be read in more than one way."""


class TargetError(InladeError):
    """The database failed, or refused more than a row."""


class TransientError(TargetError):
    """A failure that a retry may get past: a lost connection, a deadlock, a lock time-out."""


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


@contextmanager
def in_project_terms() -> Iterator[None]:
    """Make any error that leaves the block name a project file's keys instead of flags."""
    try:
        yield
    except InladeError as error:
        error.interface = Interface.PROJECT
        raise


class CastError(Exception):
    """A cell does not fit its column.

    The message is the reject's reason. Rejects are grouped by reason, so it never contains the value.
    """


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
