"""Draws the ratios as SVG: a group of three bars for each peer, on a scale of doublings."""

import math
from collections.abc import Sequence
from html import escape

from bench.stock.feeds import PHASES

COLOURS = ("#1f6feb", "#e08a00", "#6e40c9")
LEAST, MOST = 0.125, 32
LEFT, WIDTH, TOP, BAR, GROUP = 440, 380, 56, 12, 48


def chart(ratios: Sequence[tuple[str, Sequence[float]]]) -> str:
    """Each line has a label, and how many times faster Inlade was in each phase."""
    bottom = TOP + GROUP * len(ratios)
    parts = [_text(12, 22, "How many times faster Inlade was", 'font-weight="bold"')]
    for at, (phase, colour) in enumerate(zip(PHASES, COLOURS, strict=True)):
        parts += [_bar(LEFT + 90 * at, 12, BAR, colour), _text(LEFT + 90 * at + 17, 22, phase)]
    for power in range(int(math.log2(LEAST)), int(math.log2(MOST)) + 1):
        x, stroke = _place(2**power), "#ddd" if power else "#444"
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="{stroke}"/>')
        parts.append(_text(x, TOP - 10, f"{2**power:g}", 'text-anchor="middle"'))
    for line, (label, phase_ratios) in enumerate(ratios):
        top = TOP + GROUP * line
        parts.append(_text(12, top + 2 * BAR - 2, label))
        for at, (ratio, colour) in enumerate(zip(phase_ratios, COLOURS, strict=True)):
            left, right = sorted((_place(1), _place(ratio)))
            parts.append(_bar(left, top + BAR * at, max(1, right - left), colour))
            parts.append(_text(right + 4, top + BAR * at + 10, f"{ratio:.1f}", 'font-size="11"'))
    size = f'width="{LEFT + WIDTH + 40}" height="{bottom + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


def _place(ratio: float) -> float:
    return LEFT + WIDTH * math.log(min(max(ratio, LEAST), MOST) / LEAST, MOST / LEAST)


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'
