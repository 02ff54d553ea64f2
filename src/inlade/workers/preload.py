"""Imported once by the process that helpers are forked from, so that each starts ready to work."""

from importlib import import_module

from inlade.garbage_collection import collect_rarely, freeze_live_objects

collect_rarely()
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
freeze_live_objects()
