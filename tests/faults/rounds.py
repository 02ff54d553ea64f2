"""One round: start the plan, strike it, recover as a user would, check, undo, and check again."""

import re
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from random import Random
from statistics import median

from support.sites import eventually

from faults import checks, shop
from faults.strikes import FAULTS, Scene

_MOST_MISSES = 15
_SECONDS_TO_RECOVER = 90


@dataclass
class Round:
    seed: int
    fault: str
    what: str | None = None  # none while the fault has missed
    jobs: list[str] = field(default_factory=list)
    misses: int = 0
    was_repeated: bool = False  # a job was tried again, or moved to the other worker
    failure: str | None = None  # the error that called for `inlade resume`
    seconds: float = 0
    problems: list[str] = field(default_factory=list)


def fault_of(seed):
    return list(FAULTS)[seed % len(FAULTS)]


def is_in_parts(seed):
    """Every third turn through the faults is played with `commit_every`."""
    return seed // len(FAULTS) % 3 == 2


class Trial:
    """Rounds on one rig, held to what a run without a fault has left there."""

    def __init__(self, rig):
        self.rig = rig
        self._spans = deque(maxlen=3)
        self._loaded = None
        self._heard = {}
        rig.reset()
        self._start = checks.tables(rig.target.db, with_versions=False)
        self.measure()
        self._spans.clear()  # the helpers were cold
        self.measure()

    @property
    def span(self):
        return median(self._spans)

    def measure(self):
        """A run without a fault, as the machine's load changes how long that takes."""
        played = Round(0, "none")
        self._play(played, Random(0), lambda scene: scene.begin())
        assert not played.problems, played.problems

    def play(self, seed, strike=None):
        """A run that the fault has missed is checked too, but the round begins again."""
        played, chance, began = Round(seed, fault_of(seed)), Random(seed), time.monotonic()
        while True:
            self._play(played, chance, strike or FAULTS[played.fault])
            if played.what or played.problems:
                break
            played.misses += 1
            if played.misses == _MOST_MISSES:
                played.problems.append("the fault keeps missing the run")
                break
        played.seconds = time.monotonic() - began
        return played

    def _play(self, played, chance, strike):
        self.rig.reset()
        with checks.watching_documents(self.rig.target.db, played.problems):
            self._strike_and_check(played, chance, strike)

    def _strike_and_check(self, played, chance, strike):
        rig = self.rig
        played.was_repeated, played.failure = False, None
        scene = Scene(rig, chance, self.span if self._spans else 0)
        played.what, played.jobs = strike(scene) or None, scene.jobs
        result = self._recover(scene, played)
        if not (played.what or played.was_repeated or played.failure):
            took = f"select finished_at - started_at from inlade.runs where number = {scene.run}"
            self._spans.append(rig.state.db.value(took).total_seconds())
        played.problems += self._problems(scene, result)
        played.problems += self._workers_problems()

    def _recover(self, scene, played):
        rig = self.rig
        repeats = f"select bool_or(failures + losses > 0) from inlade.jobs where run = {scene.run}"
        while True:
            eventually(lambda: not scene.is_open(), _SECONDS_TO_RECOVER)
            played.was_repeated |= rig.state.db.value(repeats)
            result = rig.site.result(scene.run)
            if result.status != "failed" or played.failure:  # the fault is over, so once must do
                return result
            played.failure = next(
                filter(
                    None, [*(each.error for each in result.imports if each.status == "failed"), result.error]
                ),
                "?",
            )
            command = rig.site.start("resume", scene.run, "--detach")
            if command.wait(_SECONDS_TO_RECOVER):
                played.problems.append(f"`inlade resume` says: {command.said()}")

    def _problems(self, scene, result):
        rig, application = self.rig, scene.application
        if result.status != "partial":  # the feeds have rejects
            yield f"the run is {result.status}: {[result.error, *(each.error for each in result.imports)]}"
            return
        found, counts = checks.tables(rig.target.db), application.counts(shop.COUNTS)
        self._loaded = self._loaded or found
        yield from checks.table_problems(found, application.after_load(self._loaded), "after the run")
        yield from checks.count_problems(result, counts)
        yield from checks.hook_problems(
            [told for run, told in rig.site.notes if run == scene.run], counts["stock"]
        )
        yield from checks.undo_problems(rig.project.undo(scene.run))
        # What a SQL hook has written is in no change set.
        start = application.after_undo(self._start) | {"journal": Counter([("loaded",)])}
        yield from checks.table_problems(
            checks.tables(rig.target.db, with_versions=False), start, "after undo"
        )

    def _workers_problems(self):
        for worker in self.rig.workers:
            said = worker.said()
            news, self._heard[worker] = said[self._heard.get(worker, 0) :], len(said)
            if worker.poll() is not None:
                yield f"a worker has ended by itself: {news[-3000:]}"
            elif found := re.search(r"Traceback|fault in Inlade", news):
                yield f"a worker has logged: {news[found.start() :][:6000]}"
