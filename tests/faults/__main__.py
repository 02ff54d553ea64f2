"""`make faults`: play the rounds, and print a table of them by fault."""

import argparse
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, deque
from itertools import count, islice
from pathlib import Path

from faults.rig import running_rig
from faults.rounds import Round, Trial, fault_of, is_in_parts
from faults.strikes import FAULTS

_MEASURE_EVERY = 20  # rounds
_COLUMNS = {
    "struck": lambda each: bool(each.what),
    "in parts": lambda each: is_in_parts(each.seed),
    "missed": lambda each: each.misses,
    "job repeated": lambda each: each.was_repeated,
    "resumed": lambda each: bool(each.failure),
    "failed": lambda each: bool(each.problems),
}


def _options():
    parser = argparse.ArgumentParser(prog="make faults", description="Strike a plan with seeded faults.")
    parser.add_argument("--rounds", type=int, default=12 * len(FAULTS), help="default: %(default)s")
    parser.add_argument("--first", type=int, default=0, help="the first round's seed")
    parser.add_argument("--seed", type=int, nargs="+", help="play just these rounds")
    parser.add_argument("--fault", default="", help="only the faults that have this in their name")
    parser.add_argument("--no-mounts", action="store_true", help="limit file sizes, and fill no tmpfs")
    parser.add_argument("--no-namespaces", action="store_true", help="silence relays, and drop no packets")
    options = parser.parse_args()
    if not any(options.fault in name for name in FAULTS):
        parser.error(f"the faults are: {', '.join(FAULTS)}")
    return options


def _rounds(seeds, mounts, namespaces):
    """A round that has failed may have left anything behind, so the next has a new rig."""
    waiting = deque(sorted(seeds, key=is_in_parts))
    while waiting:
        in_parts = is_in_parts(waiting[0])
        with running_rig(mounts, namespaces, in_parts) as rig:
            trial = Trial(rig)
            disk = "a tmpfs" if rig.has_disks else "a limit on the size of files"
            print("These rounds have commit_every. " if in_parts else "", end="")
            print(f"Without a fault, a run takes {trial.span:.1f} s. A full disk is {disk}.")
            print(rig.network.description, flush=True)
            while waiting and is_in_parts(waiting[0]) == in_parts:
                seed = waiting.popleft()
                try:
                    played = trial.play(seed)
                except Exception:
                    played = Round(seed, fault_of(seed), problems=[traceback.format_exc()])
                if played.problems:
                    played.problems.append(f"the logs are in {_keep_logs(rig, seed)}")
                yield played
                if played.problems:
                    break
                if waiting and len(waiting) % _MEASURE_EVERY == 0:
                    trial.measure()


def _keep_logs(rig, seed):
    folder = Path(tempfile.mkdtemp(prefix=f"inlade-round-{seed}-"))
    for log in rig.site.folder.glob("*.log"):
        shutil.copy(log, folder)
    for store in (rig.target, rig.state):
        shutil.copy(store.cluster.log, folder / f"{store.disk.name}.log")
    return folder


def _line(played):
    verdict = "FAILED" if played.problems else "resumed" if played.failure else "ok"
    jobs = ", ".join(job.partition(" (")[0] for job in played.jobs)
    head = f"{played.seed:>5}  {verdict:<7} {played.seconds:5.1f} s  {played.fault}: {played.what} [{jobs}]"
    return "\n         ".join([head, *filter(None, [played.failure]), *played.problems])


def _table(rounds):
    groups = {name: [each for each in rounds if each.fault == name] for name in FAULTS} | {"all": rounds}
    rows = [["fault", *_COLUMNS]]
    rows += [[name, *(sum(map(of, own)) for of in _COLUMNS.values())] for name, own in groups.items() if own]
    return "\n".join(f"{name:<28}" + "".join(f"{cell:>14}" for cell in cells) for name, *cells in rows)


def main():
    options, began, rounds = _options(), time.monotonic(), []
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the rig is cleared away
    logging.getLogger("inlade").setLevel(logging.CRITICAL)
    os.environ.pop("INLADE_HOME", None)
    wanted = (seed for seed in count(options.first) if options.fault in fault_of(seed))
    seeds = options.seed or islice(wanted, options.rounds)
    for played in _rounds(seeds, not options.no_mounts, not options.no_namespaces):
        rounds.append(played)
        print(_line(played), flush=True)
    print(f"\n{_table(rounds)}\n\n{len(rounds)} rounds in {(time.monotonic() - began) / 60:.0f} minutes.")
    jobs = Counter(job for each in rounds for job in {job.partition(" (")[0] for job in each.jobs})
    print("Jobs under way at a fault:", ", ".join(f"{job} {times}" for job, times in sorted(jobs.items())))
    if failed := [str(each.seed) for each in rounds if each.problems]:
        print(f"To play the failed rounds again: make faults ARGS='--seed {' '.join(failed)}'")
    return int(bool(failed))


sys.exit(main())
