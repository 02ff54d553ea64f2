"""The errors and warnings that a check reports."""

from dataclasses import dataclass
from typing import Literal

from inlade.project.definitions import Place

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    place: Place
    message: str
    import_name: str | None = None


@dataclass(frozen=True)
class Report:
    imports: tuple[str, ...]  # those that could be read, and so were checked further
    findings: tuple[Finding, ...]

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    def to_dict(self) -> dict[str, object]:
        problems = [
            {
                "severity": finding.severity,
                "file": finding.place.file,
                "line": finding.place.line,
                "import": finding.import_name,
                "message": finding.message,
            }
            for finding in self.findings
        ]
        counts = {"errors": self.count("error"), "warnings": self.count("warning")}
        return {"imports": list(self.imports), **counts, "problems": problems}
