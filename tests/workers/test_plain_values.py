"""What one process hands to another as JSON comes back equal."""

from inlade.model.serialization import from_plain, to_plain
from inlade.model.tables import Epoch, TimeStyle


def test_sets_and_time_styles_come_back_equal():
    slots, style = frozenset({"b", "a"}), TimeStyle(epoch=Epoch.MILLISECONDS)
    assert from_plain(frozenset[str], to_plain(slots)) == slots
    assert from_plain(TimeStyle, to_plain(style)) == style
