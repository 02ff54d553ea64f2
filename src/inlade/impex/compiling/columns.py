"""One column of a header, from its cells to what its slot takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inlade.impex.compiling.slots import Own, Slot, attempt
from inlade.impex.compiling.translators import Translation
from inlade.impex.faults import LineError
from inlade.impex.language.syntax import IGNORE, HeaderColumn

SKIP = object()  # what `<ignore>` is prepared as


@dataclass(frozen=True)
class CompiledColumn:
    source: HeaderColumn
    slot: Own | Slot
    translation: Translation
    holds_bytes: bool

    @cached_property
    def label(self) -> str:
        attribute = self.source.attribute
        language = attribute.modifiers.get("lang")
        return attribute.sigil + attribute.name + (f"[lang={language}]" if language else "")

    @cached_property
    def is_key(self) -> bool:
        return self.source.attribute.modifiers.is_on("unique")

    def prepare(self, cells: Sequence[str]) -> tuple[list[Any], bool]:
        """For each cell, SKIP, a `LineError` or what the slot takes; and whether there is any error."""
        default = self.source.attribute.modifiers.get("default") or ""
        found: dict[str, Any] = {cell: cell or default for cell in dict.fromkeys(cells)}
        for cell, text in found.items():
            if text[:1] == "<" and text.lower() == IGNORE:
                found[cell] = LineError(f"a key cannot be {IGNORE}") if self.is_key else SKIP
            elif self.translation:
                found[cell] = attempt(lambda own: self.translation.cell(own, self.holds_bytes), text)
        pending = [cell for cell, text in found.items() if isinstance(text, str)]
        found.update(zip(pending, self.slot.prepare([found[cell] for cell in pending]), strict=True))
        faulty = {cell: error for cell, error in found.items() if isinstance(error, LineError)}
        for cell, error in faulty.items():
            found[cell] = LineError(str(error), self.label, error.value or cell or default)
        return list(map(found.__getitem__, cells)), bool(faulty)
