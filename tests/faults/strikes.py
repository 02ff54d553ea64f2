"""The faults. Each strikes a run and mends what a user would. It says what it did, or None if it missed."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from random import Random

import psutil
from support.sites import eventually

from faults.application import Application
from faults.disks import files_limited, filled
from faults.rig import LEASE, Rig

WRITING_COMMITS = 8  # an import each, a second writer, the pruning of products, and the SQL hook
WRITING_COMMITS_IN_PARTS = 30  # a few less than there are


@dataclass
class Scene:
    rig: Rig
    chance: Random
    span: float  # the seconds that a run takes without a fault
    run: int | None = None
    jobs: list[str] = field(default_factory=list)  # those that were running when the fault struck
    application: Application = field(default_factory=Application)

    def begin(self):
        self.run = self.rig.project.run("nightly", detach=True).run

    def is_open(self):
        return self.rig.is_open(self.run)

    def until(self, look):
        """What `look` finds, or None once the run has ended."""

        def settled():
            found = look()
            return [found] if found else not self.is_open() and [None]

        return eventually(settled)[0]

    def moment(self):
        """Begin, and wait for a random time. Gives a worker that is busy then, or None if the run is over."""
        self.begin()
        time.sleep(self.chance.random() * self.span)
        running = self.until(lambda: self.rig.running(self.run))
        self.jobs = [job for job, _ in running or ()]
        return running and running[int(self.chance.random() * len(running))][1]


def kill_worker(scene):
    if worker := scene.moment():
        scene.rig.replace(worker)
        return scene.is_open() and "a busy worker"
    return None


def kill_helper(scene):
    def at_work():
        # A helper leads a process group. One that waits for a job is asleep, and has no way to the target.
        port = scene.rig.target.relay.port
        for each in scene.chance.sample(found := scene.rig.processes(), len(found)):
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                if os.getpgid(each.pid) == each.pid and (
                    each.status() == psutil.STATUS_RUNNING
                    or any(link.raddr and link.raddr.port == port for link in each.net_connections())
                ):
                    each.kill()
                    return True
        return False

    def has_cost_a_job():
        return scene.rig.state.db.rows(f"select 1 from inlade.jobs where run = {scene.run} and failures > 0")

    return scene.moment() and scene.until(at_work) and scene.until(has_cost_a_job) and "a busy helper"


def pause(scene):
    rig, with_helpers, longer = scene.rig, scene.chance.random() < 0.5, scene.chance.uniform(0, 1.5)
    if not (worker := scene.moment()):
        return None
    paused = rig.processes(worker)[: None if with_helpers else 1]
    rig.site.pause(paused)
    was_open = scene.is_open()
    try:
        time.sleep(LEASE)
        eventually(lambda: not rig.is_listed(worker))
        time.sleep(longer)
    finally:
        for each in paused:
            with suppress(psutil.NoSuchProcess):
                each.resume()
    return was_open and ("a worker and its helpers" if with_helpers else "a worker alone")


def restart_target(scene):
    return _restart(scene, scene.rig.target)


def restart_state(scene):
    return _restart(scene, scene.rig.state)


def _restart(scene, store):
    cleanly, seconds = scene.chance.random() < 0.5, scene.chance.uniform(0, 2.5)
    if not scene.moment():
        return None
    moment = scene.rig.state.db.value("select clock_timestamp()")
    store.cluster.stop(cleanly)
    time.sleep(seconds)
    store.cluster.start()
    query = f"select coalesce(finished_at > '{moment}', true) from inlade.runs where number = {scene.run}"
    return (
        scene.rig.state.db.value(query) and f"{'a shutdown' if cleanly else 'a crash'}, for {seconds:.1f} s"
    )


def cut_target(scene):
    return _cut(scene, scene.rig.target.relay)


def cut_state(scene):
    return _cut(scene, scene.rig.state.relay)


def _cut(scene, relay):
    if not (scene.moment() and (links := scene.until(lambda: list(relay.links)))):
        return None
    links = links if scene.chance.random() < 0.5 else [scene.chance.choice(links)]
    for link in links:
        link.cut()
    return scene.is_open() and f"{len(links)} of its connections"


def partition_target(scene):
    return _partition(scene, [scene.rig.target])


def partition_state(scene):
    return _partition(scene, [scene.rig.state])


def partition_both(scene):
    return _partition(scene, [scene.rig.target, scene.rig.state])


def _partition(scene, stores):
    rig, chance = scene.rig, scene.chance
    is_long, outlasts_run, share = chance.random() < 2 / 3, chance.random() < 0.5, chance.random()
    if not (worker := scene.moment()):
        return None
    with rig.partition(worker, stores):
        if worker not in (busy for _, busy in rig.running(scene.run)):
            return None
        length = "past the lease" if is_long else "within the lease"
        time.sleep(LEASE * (1 + share if is_long else 0.1 + share / 2))
        if is_long and rig.state in stores:
            eventually(lambda: not rig.is_listed(worker))
            if outlasts_run:  # the other worker must need nothing that this one holds
                length = "until the run has ended"
                scene.until(lambda: False)
    return length


def cut_target_commit(scene):
    return _at_writing_commit(scene, lambda: None)


def kill_in_commit(scene):
    def kill():
        for worker in {worker for _, worker in scene.rig.running(scene.run)}:
            family = scene.rig.processes(worker)
            for each in family[1:]:  # or they might go on for a moment
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            scene.rig.replace(worker)

    return _at_writing_commit(scene, kill)


def _at_writing_commit(scene, act):
    nth = scene.chance.randint(1, WRITING_COMMITS_IN_PARTS if scene.rig.in_parts else WRITING_COMMITS)
    with _held_commit(scene, scene.rig.target.relay, lambda link: link.has_marked, nth) as (held, lost):
        scene.begin()
        if not scene.until(held.is_set):
            return None
        scene.jobs = [job for job, _ in scene.rig.running(scene.run)]
        act()
    return f"{lost} of COMMIT {nth}"


def cut_state_commit(scene):
    if not scene.moment():
        return None
    nth = scene.chance.randint(1, 4)
    with _held_commit(scene, scene.rig.state.relay, lambda _: True, nth) as (held, lost):
        return scene.until(held.is_set) and scene.is_open() and lost


@contextmanager
def _held_commit(scene, relay, counts, nth):
    """The nth COMMIT, or its answer, is held up until the block ends, and then lost with its connection."""
    loses_request, numbers = scene.chance.random() < 0.5, iter(range(1, 1 << 30))
    held, released, usual = threading.Event(), threading.Event(), relay.cuts

    def cuts(link, data, is_request):
        is_commit = link.said.lower().endswith(b"commit\0") and is_request == loses_request
        if is_commit and counts(link) and next(numbers) == nth:
            held.set()
            return released.wait()
        return False

    relay.cuts = cuts
    try:
        yield held, "the request" if loses_request else "the answer"
    finally:
        relay.cuts = usual
        released.set()


def fill_disk(scene):
    rig, chance = scene.rig, scene.chance
    store = chance.choice([None, None, rig.target, rig.state]) if rig.has_disks else None
    spare, seconds = chance.choice([0, 0, 4096, 16384, 65536]), chance.uniform(0, 1)
    log_before = store and store.cluster.log.stat().st_size
    if store is rig.state:  # or new rows would long find room where old ones were
        store.db.execute("vacuum full inlade.jobs, inlade.imports, inlade.events")

    def is_met():
        if store:
            return b"No space left" in store.cluster.log.read_bytes()[log_before:]
        errors = f"select 1 from inlade.jobs where run = {scene.run} and error is not null"
        return rig.state.db.rows(errors)

    if not scene.moment():
        return None
    if store:
        full, what = filled(store.disk, 0), f"that of the {store.disk.name} database"
    elif rig.has_disks:
        full, what = filled(rig.disk, spare), f"that of the lake and the homes, but for {spare} bytes"
    else:
        full, what = files_limited(rig.processes, spare), f"files limited to {spare} bytes"
    with full:
        if not (scene.until(is_met) or is_met()):
            return None
        time.sleep(seconds)
    return what


def write_beside(scene):
    if not scene.moment():
        return None
    query = f"select status from inlade.jobs where run = {scene.run} and name = 'load stock'"
    if scene.rig.state.db.rows(query) == [("succeeded",)]:
        return None
    scene.application.write(scene.rig.target.db, scene.chance, scene.is_open)
    return scene.application.writes and f"{scene.application.writes} writes"


FAULTS = {
    "kill -9 of a worker": kill_worker,
    "kill -9 of a helper": kill_helper,
    "kill -9 during COMMIT": kill_in_commit,
    "SIGSTOP past the lease": pause,
    "restart of the target": restart_target,
    "restart of the state": restart_state,
    "cut from the target": cut_target,
    "cut from the state": cut_state,
    "cut in the target's COMMIT": cut_target_commit,
    "cut in the state's COMMIT": cut_state_commit,
    "full disk": fill_disk,
    "application writer": write_beside,
    "partition from the target": partition_target,
    "partition from the state": partition_state,
    "partition from both": partition_both,
}
