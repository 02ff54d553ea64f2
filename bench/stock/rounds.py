"""Runs every method through the three phases, round after round."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.measure import Measurement, measure
from bench.stock.check import check_table
from bench.stock.feeds import Feed, write_feeds
from bench.stock.methods import Method
from bench.stock.shops import Shop

# For each number of rows and method: a list of rounds, each with a measurement of every phase.
Results = dict[tuple[int, Method], list[list[Measurement]]]


def run_rounds(shop: Shop, methods: Sequence[Method], sizes: Sequence[int], rounds: int) -> Results:
    results: Results = defaultdict(list)
    shop.start_afresh()
    for size in sizes:
        with tempfile.TemporaryDirectory(prefix="inlade-feeds-") as folder:
            feeds = write_feeds(size, Path(folder))
            # Interleaved, so that a slow spell of the machine does not fall on one method.
            for number in range(1, rounds + 1):
                for method in (method for method in methods if size <= (method.most_rows or size)):
                    phases = list(_run_phases(shop, method, feeds))
                    results[size, method].append(phases)
                    seconds = ", ".join(f"{phase.seconds:.2f}" for phase in phases)
                    print(f"{size:,} rows, round {number}, {method.name}: {seconds}", file=sys.stderr)
    return dict(results)


def _run_phases(shop: Shop, method: Method, feeds: Sequence[Feed]) -> Iterator[Measurement]:
    shop.start_afresh()
    rows: list[tuple] = []
    with tempfile.TemporaryDirectory(prefix="inlade-method-") as folder:
        for feed in feeds:
            command = method.command(shop, feed)
            shop.settle()
            measurement = measure(command, Path(folder))
            rows = check_table(shop, method, feed, rows)
            yield measurement
