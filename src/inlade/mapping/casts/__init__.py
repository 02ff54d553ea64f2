"""Casts a feed's cells strictly to the text forms of `inlade.model.values`."""

from inlade.mapping.casts.ambiguity import settle
from inlade.mapping.casts.arrow_text import as_text
from inlade.mapping.casts.columns import cast
from inlade.mapping.casts.spelling import Spelling, check_spelling
from inlade.mapping.casts.stored_styles import clock_type

__all__ = ["Spelling", "as_text", "cast", "check_spelling", "clock_type", "settle"]
