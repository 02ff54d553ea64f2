"""Delivers the queued notices, at least once and in order for each channel."""

import logging
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from inlade.model.plans import Email, Webhook
from inlade.project.definitions import Problem, ProjectFile
from inlade.state.schema import notices
from inlade.state.store import History
from inlade.workers.job_store import autocommit, transaction
from inlade.workers.notices.alerts import CHANNEL, NOTICE_FORMAT, clear_alert, raise_alert

logger = logging.getLogger("inlade")

_CLAIM = timedelta(minutes=2)  # after which another worker sends it
_KEPT = timedelta(days=1)
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 900  # seconds
_OLDEST_PER_CHANNEL = sa.select(sa.func.min(notices.c.id)).group_by(notices.c.channel)


def deliver(history: History, project: ProjectFile) -> None:
    """Send notices until none is due."""
    ways = {
        name: channel.way
        for name, channel in project.channels.items()
        if not isinstance(channel.way, Problem)
    }
    next_in_line = sa.select(notices).where(
        notices.c.id.in_(_OLDEST_PER_CHANNEL), notices.c.channel.in_(list(ways))
    )
    while ways:
        with autocommit(history) as store:
            rows = store.connection.execute(next_in_line.where(notices.c.not_before <= store.now)).all()
        if not [row for row in rows if _send_one(history, row, ways[row.channel], project.folder.name)]:
            return


def _send_one(history: History, row: sa.Row[Any], way: Webhook | Email, project: str) -> bool:
    """Returns False if the notice is left to another worker."""
    from inlade.workers.notices.channels import NotSentError, send

    update = notices.update().where(notices.c.id == row.id)
    removal = notices.delete().where(notices.c.id == row.id)
    with transaction(history) as store:
        claim = update.where(notices.c.not_before <= store.now).values(not_before=store.now + _CLAIM)
        if row.body["format"] > NOTICE_FORMAT or not store.connection.execute(claim).rowcount:
            return False
    try:
        send(way, {"project": project, **row.body})
    except NotSentError as error:
        message = f"A notice to {row.channel} was not delivered: {error}."
        with transaction(history) as store:
            raise_alert(store, CHANNEL, row.channel, message)
            is_dropped = error.is_final or datetime.fromisoformat(row.body["at"]) < store.now - _KEPT
            if is_dropped:
                store.connection.execute(removal)
            else:
                again = store.now + timedelta(seconds=min(_FIRST_PAUSE * 2**row.attempts, _LONGEST_PAUSE))
                store.connection.execute(update.values(attempts=row.attempts + 1, not_before=again))
        fate = f"It is dropped: {row.body['text']}" if is_dropped else "It is kept."
        logger.warning("%s %s", message, fate)
    else:
        with transaction(history) as store:
            store.connection.execute(removal)
            clear_alert(store, CHANNEL, row.channel)
    return True
