"""Makes the text by which `group_by` tells whether two rows of a flat feed are of one document."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts import as_text
from inlade.mapping.mapper import clean_cells
from inlade.model import arrays
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import Layout

_SEPARATOR = "\x1f"


def group_keys(columns: Iterable[pa.Array], layout: Layout, definition: ImportDefinition) -> pa.Array:
    """Join each row's cells into one text, which is null if they are all empty."""
    cleaned = (clean_cells(cells, layout, definition.read, is_prose=False)[0] for cells in columns)
    keys = pc.binary_join_element_wise(*(as_text(cells).fill_null("") for cells in cleaned), _SEPARATOR)
    keys = arrays.null_where(pc.equal(pc.utf8_trim(keys, f" {_SEPARATOR}"), ""), keys)
    return pc.utf8_lower(keys) if definition.key_ignores_case else keys
