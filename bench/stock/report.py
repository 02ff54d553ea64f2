"""Reports seconds, peak memory, and how many times faster Inlade was than each peer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.markdown import table
from bench.measure import Measurement
from bench.stock.chart import chart
from bench.stock.feeds import PHASES
from bench.stock.methods import Method
from bench.stock.rounds import Results


@dataclass(frozen=True)
class Comparison:
    """A peer and a setting of Inlade, to be compared at the measured size that is nearest to `rows`."""

    peer: Method
    inlade: Method
    rows: int


def report(title: str, results: Results, comparisons: Sequence[Comparison], rounds: int) -> str:
    seconds = [
        [f"{size:,}", method.label, *(f"{time:.2f}" for time in _medians(runs)), f"{_peak(runs) / 1e6:,.0f}"]
        for (size, method), runs in results.items()
    ]
    parts = [
        f"## {title}",
        f"Seconds for the whole process: {f'the median of {rounds} rounds' if rounds > 1 else 'one round'}.",
        table(["rows", "method", *PHASES, "peak MB"], seconds),
    ]
    if ratios := list(_ratio_rows(results, comparisons)):
        parts += [
            "How many times faster Inlade was.",
            table(["rows", "against", "setting", *PHASES], ratios),
        ]
    settings = {comparison.inlade for comparison in comparisons}
    if peaks := [_peak(runs) for (_, method), runs in results.items() if method in settings]:
        parts.append(f"Inlade's peak memory was {max(peaks) / 1e6:,.0f} MB.")
    return "\n\n".join(parts)


def draw(path: Path, results: Results, comparisons: Sequence[Comparison]) -> None:
    lines = []
    for comparison, size, ratios in _ratios(results, comparisons):
        setting = comparison.inlade.label.removeprefix("Inlade")
        lines.append((f"{comparison.peer.label}, {size:,} rows{setting}".replace("`", ""), ratios))
    path.parent.mkdir(exist_ok=True)
    path.write_text(chart(lines))


def _ratios(
    results: Results, comparisons: Sequence[Comparison]
) -> Iterator[tuple[Comparison, int, list[float]]]:
    for comparison in comparisons:
        sizes = [
            size
            for size, method in results
            if method == comparison.peer and (size, comparison.inlade) in results
        ]
        if not sizes:
            continue
        size = min(sizes, key=lambda measured: abs(measured - comparison.rows))
        pairs = zip(
            _medians(results[size, comparison.peer]), _medians(results[size, comparison.inlade]), strict=True
        )
        yield comparison, size, [peer / inlade for peer, inlade in pairs]


def _ratio_rows(results: Results, comparisons: Sequence[Comparison]) -> Iterator[list[str]]:
    for comparison, size, ratios in _ratios(results, comparisons):
        yield [
            f"{size:,}",
            comparison.peer.label,
            comparison.inlade.label.removeprefix("Inlade").strip() or "default",
            *(f"{ratio:.2f}" for ratio in ratios),
        ]


def _medians(runs: list[list[Measurement]]) -> list[float]:
    return [median(measurement.seconds for measurement in phase) for phase in zip(*runs, strict=True)]


def _peak(runs: list[list[Measurement]]) -> int:
    return max(measurement.peak_bytes for run in runs for measurement in run)
