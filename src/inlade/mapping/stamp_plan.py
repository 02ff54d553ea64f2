"""Says which of a binding's inputs the stamps of a feed speak of."""

from collections.abc import Mapping

from inlade.mapping.binding import Binding, walk
from inlade.mapping.stamps import StampOrigin
from inlade.model.definitions import Mode
from inlade.model.frozen import frozen


@frozen
class StampPlan:
    """What the mapper must know of a binding, by the slots of the inputs that cells fill."""

    origin: StampOrigin | None  # None if no row is to count as this table's own
    names: Mapping[str, str]
    key: frozenset[str]
    # Each input that may be left unwritten, with the inputs that must be unedited for that.
    groups: Mapping[str, frozenset[str]]

    @classmethod
    def of(cls, binding: Binding) -> "StampPlan":
        names = {value.slot: name for value, name in binding.input_names.items() if value.rule.source}
        key = {value.slot for part in binding.key for value in walk(part.value)}
        newer = binding.newer and binding.assignment(binding.newer.name)
        needed = key | ({newer.value.slot} if newer else set())
        groups: dict[str, frozenset[str]] = {}
        for assignment in binding.assignments:
            slots = frozenset(value.slot for value in walk(assignment.value) if value.slot in names)
            groups |= {slot: groups.get(slot, frozenset()) | slots for slot in slots - needed}
        origin = None if binding.definition.mode is Mode.DELETE else binding.stamp_origin
        return cls(origin, names, frozenset(key & names.keys()), groups)
