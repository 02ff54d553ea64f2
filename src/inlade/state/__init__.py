"""The record of past runs."""

HEAD = "0007"  # the revision of `schema`
