"""Settings of Python's garbage collector that shorten the start and the exit of Inlade's own processes."""

import gc


def collect_rarely(allocations: int = 200_000) -> None:
    """Collect only after this many allocations. Importing libraries makes many objects and no garbage."""
    gc.set_threshold(allocations)


def freeze_live_objects() -> None:
    """Leave all objects that exist now out of later collections, in a forked child or at exit."""
    gc.freeze()
