"""What is wrong now, and the notices that tell of it. Both are stored with whatever has caused them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from inlade.engine.board import Board
from inlade.history.schema import alerts, notices
from inlade.model.results import json_time
from inlade.model.schedules import Occasion

NOTICE_FORMAT = 1

# The topics. A hot folder's is its path, after FOLDER.
FAILING, LATE, PROJECT, CHANNEL, FOLDER = "failing", "late", "project", "channel", "folder "


@dataclass(frozen=True)
class Alert:
    topic: str
    item: str
    message: str
    since: datetime


def all_alerts(board: Board) -> list[Alert]:
    return [Alert(*row) for row in board.connection.execute(sa.select(alerts).order_by(*alerts.primary_key))]


def raise_alert(board: Board, topic: str, item: str, message: str) -> bool:
    """True unless it stood already, in these words."""
    same = (alerts.c.topic == topic, alerts.c.item == item, alerts.c.message == message)
    if board.connection.scalar(sa.select(alerts.c.since).where(*same)):
        return False
    clear_alert(board, topic, item)
    board.connection.execute(alerts.insert().values(topic=topic, item=item, message=message, since=board.now))
    return True


def clear_alert(board: Board, topic: str, item: str) -> bool:
    """True if it stood."""
    removal = alerts.delete().where(alerts.c.topic == topic, alerts.c.item == item)
    return bool(board.connection.execute(removal).rowcount)


def replace_alerts(board: Board, topic: str, messages: Mapping[str, str]) -> list[str]:
    """Returns the messages that are new."""
    board.connection.execute(
        alerts.delete().where(alerts.c.topic == topic, alerts.c.item.not_in(list(messages)))
    )
    return [message for item, message in messages.items() if raise_alert(board, topic, item, message)]


def post(
    board: Board,
    channels: Iterable[str],
    occasion: Occasion,
    plan: str | None,
    text: str,
    detail: str = "",
    run: dict[str, Any] | None = None,
) -> None:
    """`text` holds only Inlade's words and the project's names, as chat services read markup in it."""
    body = {"format": NOTICE_FORMAT, "id": str(uuid4()), "event": occasion, "at": json_time(board.now)}
    body |= {"plan": plan, "text": text, "detail": detail}
    for channel in channels:
        row = {"channel": channel, "attempts": 0, "not_before": board.now, "body": {**body, "run": run}}
        board.connection.execute(notices.insert().values(row))
