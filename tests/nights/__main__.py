"""`make nights`: play the nights and the mishaps, and print how they went."""

import argparse
import logging
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from nights.mishaps import MISHAPS
from nights.simulation import growth_problems, play

_REPORT_EVERY = 30  # nights
_HEADER = ("night", "sources, kB", "history, kB", "rest, kB", "files", "ledger rows")


def _options():
    parser = argparse.ArgumentParser(prog="make nights", description="Simulate nightly loads and mishaps.")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--nights", type=int, default=365, help="default: %(default)s")
    parser.add_argument("--retention", type=int, default=7, metavar="DAYS", help="default: %(default)s")
    parser.add_argument("--mishap", default="", help="only the mishaps that have this in their name")
    return parser.parse_args()


def _row(cells):
    return "".join(f"{cell:>14}" for cell in cells)


def main():
    options, began, nights, problems = _options(), time.monotonic(), [], []
    logging.getLogger("inlade").setLevel(logging.CRITICAL)
    os.environ.pop("INLADE_HOME", None)
    mishaps = [mishap for mishap in MISHAPS if options.mishap in mishap.name]
    print(f"The history and the rest are the two parts of $INLADE_HOME.\n\n{_row(_HEADER)}")
    with tempfile.TemporaryDirectory(prefix="inlade-nights-") as folder:
        for night in play(Path(folder), options.seed, options.nights, f"{options.retention}d", mishaps):
            nights.append(night)
            found = [f"{mishap.name}: {problem}" for mishap, own in night.mishaps.items() for problem in own]
            for problem in (*night.problems, *found):
                problems.append(problem)
                print(f"FAILED on night {night.number}: {problem}", flush=True)
            if night.number % _REPORT_EVERY == 0 or night.number == options.nights:
                usage = night.usage
                sizes = (size // 1000 for size in (usage.data, usage.history, usage.size))
                print(_row([night.number, *sizes, usage.files, usage.ledger]), flush=True)
            if night.problems:  # later nights would only repeat them
                break
    print()
    for night in nights:
        for mishap, own in night.mishaps.items():
            outcome = "FAILED" if own else f"stopped by `{mishap.guard}`" if mishap.guard else "came right"
            print(f"night {night.number:>3}  {mishap.name:<34}{outcome}")
    for warning, times in Counter(text for night in nights for text in night.warnings).most_common():
        print(f"\nOn {times} nights, a warning of {warning}")
    if len(nights) < 8 * options.retention:
        print("\nThese are too few nights to tell whether the disk use levels off.")
    else:
        for problem in growth_problems(nights, options.retention):
            problems.append(problem)
            print(f"FAILED: {problem}")
    counts = ", ".join(
        f"{rows:,} {name}" for name, rows in sum((n.counts for n in nights), Counter()).items()
    )
    minutes = (time.monotonic() - began) / 60
    print(f"\n{len(nights)} nights in {minutes:.0f} minutes, with {len(problems)} problems. Rows: {counts}.")
    return int(bool(problems))


sys.exit(main())
