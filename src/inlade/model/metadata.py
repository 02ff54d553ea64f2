"""The keys of what a SQL source notes on each Arrow field."""

KIND = b"inlade.kind"  # a value of `inlade.model.tables.Kind`
TYPE = b"inlade.type"  # the database's name for the type, where it has one and the values bear it out
DECIMAL_MARK = b"inlade.decimal"  # on text into which Inlade or the database has written numbers: always "."
