"""The record of past runs."""

HEAD = "0006"  # the revision of `schema`
