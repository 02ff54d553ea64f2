"""Playing the nights in turn, and judging each."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import time_machine

from nights.business import Business
from nights.mishaps import MISHAPS, problems_of
from nights.shop import QUERIES, Shop, Usage

_VERIFY_EVERY = 30  # nights
_FIRST_MISHAP = 3  # by then there are old files and backups


@dataclass
class Night:
    number: int  # from 1
    usage: Usage
    counts: Counter
    warnings: list[str]  # each without its figures
    problems: list[str]
    mishaps: dict = field(default_factory=dict)  # that branched from it, each with its problems


def play(folder, seed, nights, retention, mishaps=MISHAPS):
    """Yields each night. $INLADE_HOME must not be set."""
    dice = random.Random(seed)
    due = {mishap: dice.randint(min(_FIRST_MISHAP, nights), nights) for mishap in mishaps}
    start = datetime.now(UTC).replace(hour=2, minute=0, second=0, microsecond=0) + timedelta(days=1)
    with time_machine.travel(start) as clock:
        shop = Shop(folder / "shop", Business(seed, start), clock, retention)
        for number in range(1, nights + 1):
            if number > 1:
                if dice.random() < 0.1:
                    shop.business.lose_newest_rows()
                shop.business.next_day()
            night = _load(shop, number)
            if number % _VERIFY_EVERY == 0 or number == nights:
                night.problems += shop.unlike_source(list(QUERIES))
            night.mishaps = {mishap: problems_of(mishap, shop) for mishap in mishaps if due[mishap] == number}
            yield night


def _load(shop, number):
    shop.send()
    results = [*shop.project.ingest("crm").imports, *shop.project.run("*").imports]
    problems = [
        f"the guard {result.guard} cried wolf at {result.name}: {result.error}"
        if result.guard
        else f"{result.name} is {result.status}: {result.error}"
        for result in results
        if result.status not in ("succeeded", "partial")
    ]
    problems += shop.unlike_model([*QUERIES, "report"])
    counts = Counter()
    for result in results[1:]:
        counts.update(
            {name: getattr(result, name) for name in ("read", "inserted", "updated", "pruned", "rejected")}
        )
    warnings = [
        f"{result.name}: {re.sub(r'[0-9]+', 'N', text)}" for result in results for text in result.warnings
    ]
    return Night(number, shop.usage(), counts, warnings, problems)


def growth_problems(nights, days_kept):
    """What grows with each run would double from the second quarter of the nights to the last."""
    quarter = len(nights) // 4
    early, late = nights[quarter : 2 * quarter], nights[-quarter:]

    def peak(own, name):
        return max(getattr(night.usage, name) for night in own)

    # Each day that is kept may have its own copy of what the sources have gained.
    gained = (peak(late, "data") - peak(early, "data")) * (days_kept + 1)
    for name, own_growth in (("size", gained), ("files", 0), ("ledger", 0)):
        if peak(late, name) > peak(early, name) * 1.3 + own_growth:
            yield f"`{name}` does not level off: it went from {peak(early, name):,} to {peak(late, name):,}"
