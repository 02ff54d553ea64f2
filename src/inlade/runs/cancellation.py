"""Holds the callback by which `inlade cancel` stops a run in this process."""

from collections.abc import Callable
from contextvars import ContextVar

# The command line sets it. A program that embeds Inlade is not sent signals.
on_cancel: ContextVar[Callable[[], None] | None] = ContextVar("on_cancel", default=None)
