"""Imported once by the process that helpers are forked from, so that each starts ready to work."""

import gc
from importlib import import_module

gc.set_threshold(200_000)  # as in the command: importing makes many objects, and no garbage
for module in (
    "workers.job_attempt",
    "project.reader",
    "sources.sql.postgres",
    "targets.postgres",
    "targets.sqlite",
    "loading.partitions.sets",
):
    import_module(f"inlade.{module}")
import_module("pyarrow").array([0])  # at its first array, pyarrow imports pandas if that is installed
gc.freeze()
