"""What `inlade verify` reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from inlade.model.results import Change, RejectReason, json_fields


class Verdict(StrEnum):
    """The worst first."""

    FAILED = "failed"
    DIFFERS = "differs"
    EXTRA = "extra"  # the table has all that the source has, and more
    EQUAL = "equal"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class ImportVerification:
    name: str
    table: str
    status: Verdict
    read: int = 0
    matching: int = 0
    missing: int = 0
    differing: int = 0
    extra: int = 0
    rejected: int = 0  # rows of the source that cannot load
    spared: int = 0  # stored rows that the import leaves as they are, since they are newer
    columns: tuple[str, ...] = ()  # that were compared
    # The action of each is missing, differing or extra. `before` is the table's, and `after` the source's.
    sample: tuple[Change, ...] = ()
    reject_reasons: tuple[RejectReason, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None  # why it failed, or was not checked


@dataclass(frozen=True)
class Verification:
    name: str
    imports: tuple[ImportVerification, ...]

    @property
    def status(self) -> Verdict:
        found = {result.status for result in self.imports}
        return next((verdict for verdict in Verdict if verdict in found), Verdict.UNCHECKED)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "status": self.status} | json_fields(self)
