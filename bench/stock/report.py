"""Reports seconds, and how many times faster Inlade was than each peer, beside the bars that it aims at."""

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

MEMORY_BAR = 10**9


@dataclass(frozen=True)
class Bar:
    """How many times faster than a peer Inlade should be in each phase, at one size."""

    peer: Method
    inlade: Method
    rows: int
    first: tuple[float, ...] = ()
    second: tuple[float, ...] = ()


def report(title: str, results: Results, bars: Sequence[Bar], rounds: int) -> str:
    seconds = [
        [f"{size:,}", method.label, *(f"{each:.2f}" for each in _medians(runs)), f"{_peak(runs) / 1e6:,.0f}"]
        for (size, method), runs in results.items()
    ]
    parts = [
        f"## {title}",
        f"Seconds for the whole process: {f'the median of {rounds} rounds' if rounds > 1 else 'one round'}.",
        table(["rows", "method", *PHASES, "peak MB"], seconds),
    ]
    if ratios := list(_ratio_rows(results, bars)):
        parts += [
            "How many times faster Inlade was.",
            table(["rows", "against", "setting", *PHASES, "first bar", "second bar"], ratios),
        ]
    if peaks := [_peak(runs) for (_, method), runs in results.items() if method in {b.inlade for b in bars}]:
        verdict = "under" if max(peaks) < MEMORY_BAR else "NOT under"
        parts.append(f"Inlade's peak memory was {max(peaks) / 1e6:,.0f} MB, {verdict} the bar of 1 GB.")
    return "\n\n".join(parts)


def draw(path: Path, results: Results, bars: Sequence[Bar]) -> None:
    lines = []
    for bar, size, ratios in _ratios(results, bars):
        setting = bar.inlade.label.removeprefix("Inlade")
        lines.append((f"{bar.peer.label}, {size:,} rows{setting}".replace("`", ""), ratios))
    path.parent.mkdir(exist_ok=True)
    path.write_text(chart(lines))


def _ratios(results: Results, bars: Sequence[Bar]) -> Iterator[tuple[Bar, int, list[float]]]:
    for bar in bars:
        sizes = [size for size, method in results if method == bar.peer and (size, bar.inlade) in results]
        if not sizes:
            continue
        size = min(sizes, key=lambda each: abs(each - bar.rows))
        pairs = zip(_medians(results[size, bar.peer]), _medians(results[size, bar.inlade]), strict=True)
        yield bar, size, [peer / inlade for peer, inlade in pairs]


def _ratio_rows(results: Results, bars: Sequence[Bar]) -> Iterator[list[str]]:
    for bar, size, ratios in _ratios(results, bars):
        yield [
            f"{size:,}",
            bar.peer.label,
            bar.inlade.label.removeprefix("Inlade").strip() or "default",
            *(f"{ratio:.2f}" for ratio in ratios),
            *(_verdict(ratios, wanted, size, bar.rows) for wanted in (bar.first, bar.second)),
        ]


def _verdict(ratios: Sequence[float], wanted: Sequence[float], size: int, stated_size: int) -> str:
    if not wanted:
        return ""
    figures = ", ".join(f"{each:g}" if each else "none" for each in wanted)
    if size != stated_size:
        return f"{figures} (set for {stated_size:,} rows)"
    missed = [phase for phase, ratio, least in zip(PHASES, ratios, wanted, strict=True) if ratio < least]
    return f"{figures}: " + (f"missed in {', '.join(missed)}" if missed else "met")


def _medians(runs: list[list[Measurement]]) -> list[float]:
    return [median(each.seconds for each in phase) for phase in zip(*runs, strict=True)]


def _peak(runs: list[list[Measurement]]) -> int:
    return max(each.peak_bytes for run in runs for each in run)
