"""Load feeds into the tables that an application already owns."""

import os
from typing import Unpack, cast

from inlade.errors import InladeError, UsageError
from inlade.model.options import LoadOptions
from inlade.model.results import ImportResult, RunResult, Status

__all__ = ["ImportResult", "InladeError", "RunResult", "Status", "UsageError", "load"]


def load(
    source: object, into: str | os.PathLike[str] | None = None, **options: Unpack[LoadOptions]
) -> RunResult:
    """Load a path, several paths, an Arrow-compatible frame or an iterable of dicts.

    The options are those of `inlade load`. Wrong ones raise `UsageError`; a run that fails is returned,
    and `raise_for_status` turns it into an error.
    """
    from inlade.runs import ad_hoc

    given = {name: value for name, value in options.items() if value is not None}
    return ad_hoc.load(source, into, cast(LoadOptions, given))
