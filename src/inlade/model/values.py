r"""Defines the text form in which values pass between steps. Text holds every database's types exactly.

    integer      -12                          boolean      true, false
    decimal      19.90, never an exponent     date         2027-05-01
    float        any text that reads back     time         13:05:00, 13:05:00.25
                 to the same float; NaN,      timestamp    2027-05-01 13:05:00.25
                 Infinity, -Infinity          timestamptz  2027-05-01 11:05:00.25+00, always UTC
    uuid         lower case, with hyphens     interval     1 year 2 mons 3 days 24:10:00
    bytes        \x00ff                       array        {1,NULL,"a b"}
    json, enum, text, other: the text itself; char(n) without its padding

Fractions of a second have no trailing zeros. No value from a feed may hold a NUL character, so
text that starts with one is free to serve as a marker.
"""

MARKER = "\0"

# The feed says nothing here: a stored value stays, and a new row takes the column's default.
KEEP = MARKER + "keep"

# Starts the stand-in for an id that a row will only get when it is written.
PENDING = MARKER + "new:"

# Starts a stored value that has no text form of its column's kind, such as a blob in a text column
# of SQLite. Only the target interprets what follows, and writing it back restores the value.
FOREIGN = MARKER + "raw:"


def display_value(value: str | None) -> str | None:
    """Return a value for display, with any marker replaced."""
    if value is None or not value.startswith(MARKER):
        return value
    if value.startswith(FOREIGN):
        return value[len(FOREIGN) + 1 :]
    return "(default)" if value == KEEP else "(new)"
