"""Stores alerts, which say what is wrong now, and queues the notices about them.

Both are written in the transaction that causes them, so a crash loses neither.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from inlade.model.guards import unaccepted
from inlade.model.plans import Occasion
from inlade.model.results import ImportResult, RunResult, Status, json_time
from inlade.state.schema import alerts, notices, ticks
from inlade.workers.job_store import JobStore, RunRow

NOTICE_FORMAT = 1

# The topics. A hot folder's is its path, after FOLDER.
FAILING, LATE, PROJECT, CHANNEL, FOLDER = "failing", "late", "project", "channel", "folder "

_MOST_REASONS = 3


@dataclass(frozen=True)
class Alert:
    topic: str
    item: str
    message: str
    since: datetime


def all_alerts(store: JobStore) -> list[Alert]:
    return [Alert(*row) for row in store.connection.execute(sa.select(alerts).order_by(*alerts.primary_key))]


def raise_alert(store: JobStore, topic: str, item: str, message: str) -> bool:
    """Returns False if the alert was already raised with this message."""
    same = (alerts.c.topic == topic, alerts.c.item == item, alerts.c.message == message)
    if store.connection.scalar(sa.select(alerts.c.since).where(*same)):
        return False
    clear_alert(store, topic, item)
    store.connection.execute(alerts.insert().values(topic=topic, item=item, message=message, since=store.now))
    return True


def clear_alert(store: JobStore, topic: str, item: str) -> bool:
    """Returns True if there was such an alert."""
    removal = alerts.delete().where(alerts.c.topic == topic, alerts.c.item == item)
    return bool(store.connection.execute(removal).rowcount)


def replace_alerts(store: JobStore, topic: str, messages: Mapping[str, str]) -> list[str]:
    """Make these the topic's only alerts. Returns the messages that are new."""
    store.connection.execute(
        alerts.delete().where(alerts.c.topic == topic, alerts.c.item.not_in(list(messages)))
    )
    return [message for item, message in messages.items() if raise_alert(store, topic, item, message)]


def post(
    store: JobStore,
    channels: Iterable[str],
    occasion: Occasion,
    plan: str | None,
    text: str,
    detail: str = "",
    run: dict[str, Any] | None = None,
) -> None:
    """Queue a notice for each channel.

    `text` may hold only Inlade's words and the project's names, as chat services read markup in it.
    """
    body = {"format": NOTICE_FORMAT, "id": str(uuid4()), "event": occasion, "at": json_time(store.now)}
    body |= {"plan": plan, "text": text, "detail": detail}
    for channel in channels:
        row = {"channel": channel, "attempts": 0, "not_before": store.now, "body": {**body, "run": run}}
        store.connection.execute(notices.insert().values(row))


def last_fed(plan: str) -> str:
    """The key of the row of `ticks` that says when a run of the plan last read new data."""
    return f"{plan}: fed"


def announce_end(store: JobStore, run: RunRow, status: Status, results: Sequence[ImportResult]) -> None:
    spec, notified = run.spec, set[str]()

    def notify(occasion: Occasion, text: str) -> None:
        if channels := [channel for channel in spec.audience.get(occasion, ()) if channel not in notified]:
            result = RunResult(
                run.run, status, False, tuple(results), spec.name, run.error, (), store.start_of(run)
            )
            text, detail = f"{_subject(run)} {text}", "\n".join(_lines(result))
            post(store, channels, occasion, spec.name, text, detail, result.to_dict())

    if status is Status.FAILED:
        if spec.audience:
            raise_alert(store, FAILING, _subject(run), "")
        stops = [
            f" The guard `{result.guard}` has stopped {result.name}." for result in results if result.guard
        ]
        notify(Occasion.FAILURE, f"has failed, in run {run.run}.{''.join(stops[:_MOST_REASONS])}")
        notified.update(spec.audience.get(Occasion.FAILURE, ()))
    elif status in (Status.SUCCEEDED, Status.PARTIAL):
        has_recovered = clear_alert(store, FAILING, _subject(run))
        # ImpEx is not staged, so whatever it reads counts as new.
        news = [result.news_at or store.now for result in results if result.read]
        if news and not spec.is_aside:
            is_older = (ticks.c.schedule == last_fed(spec.name)) & (ticks.c.done_until < max(news))
            if store.connection.execute(ticks.update().where(is_older).values(done_until=store.now)).rowcount:
                has_recovered |= clear_alert(store, LATE, spec.name)
        if has_recovered:
            notify(Occasion.RECOVERY, f"has recovered, in run {run.run}.")
    if rejected := sum(result.rejected for result in results):
        notify(Occasion.REJECTS, f"has rejected {rejected:,} row{'s' * (rejected > 1)}, in run {run.run}.")


def announce_delay(store: JobStore, run: RunRow, error: str) -> None:
    """Report a run as failing when it goes on trying past its `retries`."""
    if raise_alert(store, FAILING, _subject(run), ""):
        text = f"{_subject(run)} is failing, in run {run.run}, which keeps trying."
        post(store, run.spec.audience.get(Occasion.FAILURE, ()), Occasion.FAILURE, run.spec.name, text, error)


def _subject(run: RunRow) -> str:
    alias = run.spec.request.alias
    return run.spec.name + (f" (alias {alias})" if alias else "")


def _lines(result: RunResult) -> Iterator[str]:
    yield f"Started by: {result.start.started_by}"
    yield from filter(None, [result.error])
    for imported in result.imports:
        if imported.status.is_loss or imported.rejected:
            outcome = f"{imported.status}, {imported.rejected:,} of {imported.read:,} rows rejected"
            outcome = f"stopped by the guard `{imported.guard}`" if imported.guard else outcome
            yield f"{imported.name}: {outcome}. {imported.error or ''}".strip()
            for reason in imported.reject_reasons[:_MOST_REASONS]:
                why = ": ".join(filter(None, [reason.column, reason.reason]))
                yield f"  {reason.count:,} like line {reason.line}: {why}"
            yield from [f"  Saved in {imported.rejects_file}"] if imported.rejects_file else []
    trips = (trip for imported in result.imports for trip in unaccepted(imported.trips))
    if guards := dict.fromkeys(trip.guard for trip in trips):
        command = " --accept ".join([f"inlade resume {result.run}", *guards])
        yield f"To let it through, accept it on the run's page in the console, or run `{command}`."
    yield f"`inlade show {result.run}` has the rest."
