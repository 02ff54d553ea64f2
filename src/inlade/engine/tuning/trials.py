"""Running one trial: as many jobs and sets at once as a worker would."""

import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from inlade.engine.helpers import Helpers
from inlade.engine.tuning.jobs import Done, Trial, do_job, do_set
from inlade.errors import InladeError
from inlade.loading.sets.pools import SetState
from inlade.loading.sets.tasks import SetOutput, SetTask
from inlade.model.results import ImportResult, SetResult, Status
from inlade.plans.forecasting import fits
from inlade.plans.jobs import Job


@dataclass(frozen=True)
class Timing:
    seconds: float
    results: list[ImportResult]
    untimed: list[str]  # the jobs that cannot do without what the plan writes


def timed(trial: Trial, jobs: Sequence[Job]) -> Timing:
    """Each trial has new processes, so that none gains from what hooks have cached in another."""
    running = _Running(trial)
    try:
        return running.run(jobs)
    finally:
        running.close()
        for folder in trial.folder.parent.glob(f"{trial.uuid}*"):
            shutil.rmtree(folder, ignore_errors=True)


class _Running:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._threads = min(trial.plan.threads, trial.slots)
        self._helpers, self._stop = Helpers(trial.briefing), threading.Event()
        self._run_task = partial(self._helpers.run, stop=self._stop, answer=self._see_to_sets)
        self._for_jobs = ThreadPoolExecutor(self._threads)
        self._for_sets = ThreadPoolExecutor(trial.slots)
        self._sets: dict[Path, list[tuple[SetTask, Future[SetOutput]]]] = defaultdict(list)

    def run(self, jobs: Sequence[Job]) -> Timing:
        start, untimed = time.perf_counter(), []
        waiting = dict(sorted(enumerate(jobs, 1), key=lambda each: -each[1].remaining))
        running: dict[Future[Done], Job] = {}
        ended: dict[str, tuple[Job, Done]] = {}
        while waiting or running:
            for number, job in list(waiting.items()):
                is_due = all(edge.job in ended for edge in job.after)
                if is_due and len(running) < self._threads and fits(job, list(running.values())):
                    work = partial(do_job, self._trial, waiting.pop(number), number, dict(ended))
                    running[self._for_jobs.submit(self._run_task, work)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, done = running.pop(future), future.result()
                if done.error:
                    if not self._needs_writes(job):
                        raise InladeError(f"The dry run failed at {job.name}. " + done.error)
                    untimed.append(job.name)
                ended[job.name] = job, replace(done, status=Status.SUCCEEDED) if done.error else done
        results = {key: each for _, done in ended.values() for key, each in done.results.items()}
        return Timing(time.perf_counter() - start, list(results.values()), untimed)

    def close(self) -> None:
        self._stop.set()
        self._helpers.close()
        for threads in (self._for_jobs, self._for_sets):
            threads.shutdown(cancel_futures=True)

    def _needs_writes(self, job: Job) -> bool:
        """A query does not see a dry run's rows, and a table that a dry run creates is gone again."""
        creating = {
            f"load {name}" for name, e in self._trial.briefing.project.imports.items() if e.definition.create
        }
        return any(part.reads for part in job.parts) or any(edge.job in creating for edge in job.after)

    def _see_to_sets(self, folder: Path, task: SetTask | None) -> list[SetState]:
        """Takes a new set on, or else tells how those of the folder are doing."""
        if task is None:
            return [_state(*each) for each in self._sets[folder]]
        work = partial(do_set, self._trial, folder, task)
        self._sets[folder].append((task, self._for_sets.submit(self._run_task, work)))
        return []


def _state(task: SetTask, future: Future[SetOutput]) -> SetState:
    result = partial(SetResult, task.number, task.rows)
    if not future.done():
        return SetState(result(Status.PENDING))
    if error := future.exception():
        return SetState(result(Status.FAILED), error=error)
    return SetState(result(Status.SUCCEEDED), future.result())
