"""Mistakes in schedules, identities and notices."""

import pytest

HEAD = """
version: 1
connections: {db: shop.db}
imports: {a: {from: a.csv, into: db.a, prune: true}, b: {from: b.csv, into: db.b}}
"""


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("{cron: '0 25 * * *'}", "takes minute, hour, day of the month"),
        ("{cron: '0 0 31 2 *'}", "'0 0 31 2 *'"),
        ("{daily: 2pm}", "a time of day, such as 02:00"),
        ("{daily: '02:00', every: 1h}", "make `schedule` a list"),
        ("{daily: '02:00', timezone: Berlin}", "such as Europe/Berlin"),
        ("{daily: '02:00', timezone: ../../etc/passwd}", "such as Europe/Berlin"),
        ("{daily: '02:00', starting: 2027-01-01}", "does not go with `daily`"),
        ("{monthly: {day: 32}}", "from 1 to 31, or last"),
        ("{every: 0.5s}", "whole number of seconds"),
        ("{once: 04/01/2027}", "such as 2027-01-04 02:00"),
        ("{timezone: UTC}", "needs one of cron"),
        ("[{every: 1h}, {every: 60m}]", "`every 1h` twice"),
        ("{every: 1h, run_as: root}", "identity root"),
        ("{watch: in}", "needs `complete: marker` or `complete: renamed`"),
        ("{watch: in, routes: '*.csv'}", "needs `import`"),
        ("{watch: in, routes: {files: '{date}.csv', import: b}}", "and not {date}"),
    ],
)
def test_a_mistake_in_a_schedule_is_named(project, schedule, message):
    [problem] = project(f"{HEAD}plans: {{p: {{imports: [a, b], schedule: {schedule}}}}}").problems
    assert message in str(problem)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("daily: 2:00", "daily: '02:00'"),
        ("weekly: {day: Monday}", "weekly: {day: [mon], at: '00:00'}"),
        ("monthly: LAST", "monthly: {day: last}"),
        ("cron: '@daily'", "cron: 0  0 * * *"),
        ("once: 2027-01-04T02:00:00", "once: '2027-01-04 02:00'"),
    ],
)
def test_a_schedule_as_people_type_it_is_the_clean_one(project, typed, clean):
    first, second = (
        project(f"{HEAD}plans:\n  p:\n    imports: a\n    schedule:\n      {each}").schedules
        for each in (typed, clean)
    )
    assert list(first) == list(second) != []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("identities: {x: {erp: {role: r}}}", "connection erp"),
        ("identities: {x: {db: {password: s3cret}}}", "needs `user`"),
        ("notices: {x: {webhook: 'file:///s3cret'}}", "starts with https:// or http://"),
        ("notices: {x: {webhook: 'https://u:s3cret@example.com'}}", "takes no user or password"),
        ('notices: {x: {webhook: "https://example.com", headers: {A: "s3cret\\nB: c"}}}', "not plain ASCII"),
        ("notices: {x: {email: a@example.com, smtp: 'smtp://u:s3cret@example.com'}}", "in the clear"),
        ("notices: {x: {email: team, smtp: 'smtp://example.com'}}", "takes an e-mail address"),
        ("notices: {x: {webhook: 'https://example.com', plans: nightly}}", "finds no plan"),
    ],
)
def test_a_mistake_in_an_identity_or_notice_is_named_without_its_secret(project, text, message):
    found = project(HEAD + text)
    [problem] = found.problems
    assert message in str(problem)
    assert "s3cret" not in repr(found)
