"""Schedules under a controlled clock, against a reckoning that walks through the year."""

import json
from calendar import monthrange
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from inlade.model.schedule_times import latest_times
from inlade.project.reader import read_valid_project
from inlade.runs.home import home_of
from inlade.state.schema import plan_runs, runs
from inlade.triggers.scheduler import find_late, fire
from inlade.workers import heartbeat
from inlade.workers.helper_pool import WorkerConfig
from inlade.workers.job_store import transaction
from inlade.workers.notices.alerts import all_alerts
from inlade.workers.pauses import Pauses

ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"]
START, END = datetime(2027, 6, 1, tzinfo=UTC), datetime(2028, 6, 1, tzinfo=UTC)  # with a leap day
QUARTER = timedelta(minutes=15)
HEAD = "version: 1\nconnections: {db: shop.db}\nimports: {a: {from: a.csv, into: db.a}}\nplans:\n"


def at(local, *times):
    return f"{local:%H:%M}" in times


def last_day(local):
    return monthrange(local.year, local.month)[1]


# Each zone skips 02:15 once a year. Berlin repeats it, and the others repeat 01:45.
TIMES_OF_DAY = {
    "daily: '02:15'": lambda t: at(t, "02:15"),
    "daily: '01:45'": lambda t: at(t, "01:45"),
    "cron: '15 2 * * sun,wed'": lambda t: at(t, "02:15") and t.weekday() in (6, 2),
    "weekly: {day: sun, at: ['01:45', '02:15']}": lambda t: at(t, "01:45", "02:15") and t.weekday() == 6,
    "monthly: {day: last, at: '02:15'}": lambda t: at(t, "02:15") and t.day == last_day(t),
    "monthly: {day: 31}": lambda t: at(t, "00:00") and t.day == last_day(t),
    "monthly: {day: [1, 30], at: '23:45'}": lambda t: at(t, "23:45") and t.day in (1, min(30, last_day(t))),
    "once: '2028-03-26 02:15'": lambda t: t == datetime(2028, 3, 26, 2, 15),
}
PACES = {
    "cron: '*/15 1-3 * 3,4,10,11 sun'": lambda t: 1 <= t.hour <= 3 and is_near_a_change(t),
    "cron: '30 * * 3,4,10,11 sun'": lambda t: t.minute == 30 and is_near_a_change(t),
}


def is_near_a_change(local):
    return local.month in (3, 4, 10, 11) and local.weekday() == 6


@cache
def year_in(zone):
    """Each quarter of an hour, what the clock shows, and the local times that it is the first to pass."""
    found, passed = [], START.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    for moment in (START + QUARTER * step for step in range(1, (END - START) // QUARTER + 1)):
        local = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        found.append((moment, local, [local - QUARTER * back for back in range((local - passed) // QUARTER)]))
        passed = max(passed, local)
    return found


class Clock:
    """Looks at the schedules as a worker does, at the times that a test gives."""

    def __init__(self, write, schedules, more=""):
        plans = (f"  {name}: {{imports: a, schedule: {own}{more}}}\n" for name, own in schedules.items())
        path = write("inlade.yaml", HEAD + "".join(plans))
        self.project = read_valid_project(path)
        self.history = home_of(self.project).history()
        self.config = WorkerConfig(path, self.project, {}, "print", home_of(self.project), "worker")

    def look(self, now, watching_since=START, ends_runs=True):
        with transaction(self.history) as store:
            store.now = now
            heartbeat.renew(store, "worker", "print", 1, True, 10)
            coming = fire(store, self.config, watching_since) + find_late(store, self.config)
            if ends_runs:
                store.connection.execute(plan_runs.update().where(plan_runs.c.is_open).values(is_open=False))
        return min(coming, default=None)

    def pause(self, now, plan, is_paused):
        with transaction(self.history) as store:
            store.now = now
            Pauses(store).set(plan, is_paused, "test")

    def runs(self, *columns):
        with self.history.connect() as connection:
            return connection.execute(sa.select(*(runs.c[each] for each in columns)).order_by("number")).all()

    def hours(self):
        """Of each run: the hours from START to its tick, and whether it was skipped."""
        found = self.runs("due_at", "status")
        return [((due - START) / timedelta(hours=1), status == "skipped") for due, status in found]


@pytest.fixture
def clock(write):
    made = []

    def clock(*arguments):
        made.append(Clock(write, *arguments))
        return made[-1]

    yield clock
    for each in made:
        each.history.close()


def hour(number):
    return START + timedelta(hours=number)


@pytest.mark.slow
@pytest.mark.parametrize("zone", ZONES)
def test_a_year_of_each_kind_fires_once_for_each_tick(clock, zone):
    year, first = year_in(zone), datetime(2027, 6, 3, 2, 15, tzinfo=ZoneInfo(zone)).astimezone(UTC)
    due = {rule: [t for t, _, new in year if any(map(is_due, new))] for rule, is_due in TIMES_OF_DAY.items()}
    due |= {rule: [t for t, local, _ in year if is_due(local)] for rule, is_due in PACES.items()}
    due["every: 31h, starting: '2027-06-03 02:15'"] = [
        t for t, *_ in year if t >= first and not (t - first) % timedelta(hours=31)
    ]
    assert len(due["daily: '02:15'"]) == len(due["daily: '01:45'"]) == 366
    assert len(due["monthly: {day: 31}"]) == 12
    names = {f"p{number}": rule for number, rule in enumerate(due)}
    own = clock({name: f"{{{rule}, timezone: {zone}}}" for name, rule in names.items()})
    now = START
    while now <= END + timedelta(seconds=1):
        now = own.look(now) + timedelta(seconds=0.3)
    fired = defaultdict(list)
    for name, due_at, status in own.runs("name", "due_at", "status"):
        assert status == "pending"
        fired[names[name]].append(due_at)
    assert fired == due


def test_a_second_look_and_a_clock_that_is_put_back_fire_nothing_more(clock):
    own = clock({"p": "{every: 1h}"})
    for number in (0, 1, 1, 0.5, 1, 2):
        own.look(hour(number))
    assert own.hours() == [(1, False), (2, False)]


@pytest.mark.parametrize(
    ("catch_up", "hours"),
    [("one", [(3, False)]), ("all", [(1, False), (2, False), (3, False)]), ("none", [(3, True)])],
)
def test_downtime_is_caught_up_as_asked(clock, catch_up, hours):
    own = clock({"p": f"{{every: 1h, catch_up: {catch_up}}}"})
    own.look(START)
    for number in (3.5, 3.6, 4):
        own.look(hour(number), watching_since=hour(3.5))
    assert own.hours() == [*hours, (4, False)]


def test_a_year_of_downtime_is_not_walked_through(clock):
    [schedule] = clock({"p": "{cron: '* * * * * *'}"}).project.schedules
    assert latest_times(schedule.rule, START, END, 2) == [END - timedelta(seconds=1), END]


def test_a_tick_that_finds_its_plan_running_is_skipped_with_the_reason(clock):
    own = clock({"p": "{every: 1h}"})
    for number, ends_runs in ((0, True), (1, False), (2, True), (3, True)):
        own.look(hour(number), ends_runs=ends_runs)
    assert own.hours() == [(1, False), (2, True), (3, False)]
    assert own.runs("error")[1] == ("Run 1 of p was still going on.",)


def test_schedules_of_one_plan_that_are_due_together_all_run_the_full_one_first(clock):
    own = clock({"p": "[{every: 1h}, {daily: '01:00', load: full}, {every: 30m, active: false}]"})
    own.look(START)
    own.look(hour(1))
    assert own.runs("trigger", "started_by", "status") == [
        ("schedule", "daily at 01:00", "pending"),
        ("schedule", "every 1h", "pending"),
    ]


def test_a_pause_of_all_can_be_lifted_for_one_and_is_not_caught_up(clock):
    own = clock({"p": "{every: 1h, catch_up: all}", "q": "{every: 1h}"})
    own.look(START)
    own.pause(hour(0.5), None, True)
    own.look(hour(1))
    own.pause(hour(2.5), "p", False)
    own.look(hour(2.6), watching_since=hour(2.6))
    own.look(hour(3))
    assert own.runs("name", "due_at") == [("p", hour(3))]


def test_a_once_that_was_just_missed_fires_and_an_old_one_does_not(clock):
    own = clock({"p": "{once: '2027-05-31 23:00'}", "q": "{once: '2027-05-01 00:00'}"})
    own.look(START)
    own.look(hour(1))
    assert own.runs("name") == [("p",)]


def test_a_feed_is_late_once_its_time_has_passed_unless_it_is_paused(clock):
    own = clock({"p": "{watch: in}"}, ", late_after: 2h")

    def late(number):
        own.look(hour(number))
        with transaction(own.history) as store:
            return [each.message for each in all_alerts(store)]

    assert late(0) == late(1.9) == []
    assert late(2) == ["p is late: no run has read new data for 2h."]
    own.pause(hour(3), "p", True)
    assert late(3) == []
    own.pause(hour(9), "p", False)
    assert (late(10), len(late(11))) == ([], 1)


def test_the_command_gives_coming_times_and_keeps_a_pause(clock, cli):
    with closing(clock({"p": "{daily: '02:30', timezone: Europe/Berlin}", "q": "{after: p}"}).history):
        coming = ("schedules", "--next", 3, "--from", "2027-03-27T00:00Z")
        assert json.loads(cli(*coming, "--json").stdout) == {
            "p": ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"],
            "q": [],
        }
        shown = cli(*coming).stdout
        assert "Sun 2027-03-28 03:00:00 CEST" in shown
        assert "No worker is running" in shown
        assert cli("schedules", "pause", "p").stdout == "Paused the schedules of p.\n"
        assert json.loads(cli(*coming, "--json").stdout)["p"] == []
        assert "paused by" in cli(*coming).stdout
        assert cli("schedules", "resume").returncode == 0
        assert len(json.loads(cli(*coming, "--json").stdout)["p"]) == 3
        assert cli("schedules", "pause", "nightly").returncode == 2
        assert "'soon' is no time" in cli("schedules", "--from", "soon").stderr
