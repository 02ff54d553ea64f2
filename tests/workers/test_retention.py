"""A worker that runs for ever grows neither on disk nor in memory."""

import gc

import pytest
from support.sites import eventually

from inlade.plans.jobs import Job, Kind
from inlade.state.store import History
from inlade.workers.job_store import transaction


def test_the_jobs_of_past_runs_are_not_kept_in_memory(home):
    def jobs_in_memory_after(runs):
        with History(home) as history:
            numbers = [history.start_run(uuid=str(run), name="p", kind="plan", dry_run=False) for run in runs]
            with transaction(history) as store:
                for number in numbers:
                    store.add_job(number, Job("load stock", Kind.LOAD, seconds=number))
                    assert store.jobs_of(number)[0].job.seconds == number
        return sum(type(found) is Job and found.name == "load stock" for found in gc.get_objects())

    assert jobs_in_memory_after(range(10)) == jobs_in_memory_after(range(10, 30))


@pytest.mark.slow
def test_a_worker_applies_retention_and_leaves_the_markers_of_a_run_to_resume(site):
    site.db.execute("create table stock (code text primary key)")
    site.write("stock.csv", "code\na\n")
    imports = "imports: {stock: {from: stock.csv, into: db.stock}, lost: {from: lost.csv, into: db.stock}}"
    text = f"{imports}\nplans: {{good: {{imports: [stock]}}, bad: {{imports: [stock, lost]}}}}\n"
    site.define(f"{text}retention: 0s", shared=True)
    site.workers()
    for name, status in (("bad", "failed"), ("good", "succeeded")):
        site.write("stock.csv", f"code\n{name}\n")
        number = site.project.run(name, detach=True).run
        assert site.ended(number).status == status
    markers = "select number from inlade_ledger join inlade.runs on uuid = run"
    eventually(lambda: site.db.rows(markers) == [(1,)] and not list(site.folder.glob("lake/runs/*")))
