"""The record of past runs."""

HEAD = "0005"  # the revision of `schema`
