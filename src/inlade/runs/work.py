"""What one run has to do."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from inlade.runs.impex_entries import AnyImport
from inlade.runs.order import Reading

if TYPE_CHECKING:
    from inlade.ingest.extracts import Extract
    from inlade.ingest.tasks import Extractor
    from inlade.loading.exporting import Export


@dataclass
class Needs:
    """What must happen before one import or export can read its feed."""

    extracts: "list[Extract]" = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)  # of databases that the run writes to
    imports: tuple[str, ...] = ()  # that its `needs` names


@dataclass
class Work:
    needs: "dict[AnyImport | Export, Needs]" = field(default_factory=dict)  # of each job, in the given order
    extractor: "Extractor | None" = None

    def add(self, job: "AnyImport | Export", needs: Needs | None = None) -> None:
        self.needs[job] = needs or Needs()

    @property
    def imports(self) -> list[AnyImport]:
        """Derived tables come last, as a view may hide what they depend on."""
        found = [job for job in self.needs if isinstance(job, AnyImport)]
        return sorted(found, key=lambda each: bool(self.needs[each].readings))

    @property
    def exports(self) -> "list[Export]":
        return [job for job in self.needs if not isinstance(job, AnyImport)]
