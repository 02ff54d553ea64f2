"""What a run's workflow decides, with the test in the place of DBOS and the workers."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from inlade.model.results import Status
from inlade.plans.jobs import Job, Kind, Limit
from inlade.runs.home import find_home
from inlade.workers import dispatcher, heartbeat
from inlade.workers.dispatcher import advance, change_digest
from inlade.workers.job_endings import Outcome, end_attempt, end_job
from inlade.workers.job_store import autocommit, transaction

LIMITED = Job("limited", Kind.BEFORE, holds=(Limit("the connection db", 1),))


@pytest.fixture
def history(site):
    """Runs 1 and 2 are of two plans, and 3 is of the second again. Each has one job, which is `LIMITED`."""
    site.write("feed.csv", "n\n1\n")
    site.define(
        """
        imports: {a: {from: feed.csv, into: db.a}}
        plans: {p: {imports: [a], on_event: "hooks:told"}, q: {imports: [a]}}
        """,
        "def told(context): pass",
        shared=True,
    )
    for plan in "pqq":
        site.project.run(plan, detach=True)
    with find_home(site.folder).history() as history:
        with transaction(history) as store:
            for run in store.open_runs():
                store.change_run(run, workflow="root")
                store.remove_job(*store.jobs_of(run.run))
                store.add_job(run.run, LIMITED)
            heartbeat.renew(store, "worker", run.fingerprint, 2, True, 600)
        yield history


def step(store, number):
    return advance(store, number, "root", [], None, lambda _: False)


def moves_of(history, number):
    with transaction(history, number) as store:
        return step(store, number)


def has_news(history, number, moves):
    with autocommit(history) as store:
        return change_digest(store, store.run(number), moves.seen.startswith("+")) != moves.seen


def end_job_of(history, number, outcome):
    with transaction(history, number) as store:
        store.change_job(store.jobs_of(number)[0], status=Status.RUNNING, ticket="ticket")
        end_attempt(store, "ticket", outcome)


def test_a_limit_that_is_freed_during_a_step_wakes_the_run(history, monkeypatch):
    assert moves_of(history, 2).attempts
    startable = dispatcher._startable

    def overtaken(*arguments):
        yield from startable(*arguments)
        end_job_of(history, 2, Outcome(Status.SUCCEEDED))

    monkeypatch.setattr(dispatcher, "_startable", overtaken)
    moves = moves_of(history, 1)
    assert (moves.attempts, has_news(history, 1, moves)) == ((), True)


def test_a_job_holds_no_shared_limit_while_it_waits_to_be_tried_again(history):
    def delay_by(seconds):
        with transaction(history, 1) as store:
            store.change_job(store.jobs_of(1)[0], not_before=store.now + timedelta(seconds=seconds))

    assert moves_of(history, 1).attempts
    end_job_of(history, 1, Outcome(Status.FAILED, "try later", is_transient=True))
    delay_by(600)
    assert not moves_of(history, 1).attempts
    assert moves_of(history, 2).attempts
    end_job_of(history, 2, Outcome(Status.SUCCEEDED))
    moves = moves_of(history, 1)
    assert (moves.attempts, has_news(history, 1, moves)) == ((), False)
    delay_by(0)
    assert has_news(history, 1, moves)
    assert moves_of(history, 1).attempts


def test_a_run_that_is_past_its_timeout_still_waits_for_its_last_hook(history):
    with transaction(history, 1) as store:
        run = store.run(1)
        store.change_run(run, turn_at=store.now - timedelta(seconds=run.spec.timeout + 1))
        end_job(store, run, *store.jobs_of(1), Status.SUCCEEDED, None)
    moves = moves_of(history, 1)
    assert ([attempt.job for attempt in moves.attempts], moves.wait > 0) == (["event run"], True)


def test_two_runs_of_a_plan_do_not_both_take_its_turn(history):
    """DBOS lets both through if a worker that was taken for dead comes back in the middle of a step."""
    with transaction(history) as store:
        for number in (2, 3):
            store.remove_job(*store.jobs_of(number))
            store.add_job(number, Job("free", Kind.BEFORE))
    with transaction(history, 2) as first:
        assert not step(first, 2).is_last
        with transaction(history, 3) as second:
            second.connection.exec_driver_sql("set local lock_timeout = '10ms'")
            with pytest.raises(sa.exc.OperationalError, match="lock timeout"):
                step(second, 3)
    assert moves_of(history, 3).is_last
