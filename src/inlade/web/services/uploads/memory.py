"""Remembers the answers about a file, for the next one that is sent to its import with the same headers."""

from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.model.serialization import from_plain, to_plain
from inlade.state.schema import upload_answers
from inlade.state.store import History
from inlade.web.services.uploads.questions import Answer

_MOST_LAYOUTS = 50  # of one import


def remembered(history: History, name: str) -> dict[str, list[Answer]]:
    """Return the answers by the digest of their file's headers, the latest first."""
    query = sa.select(upload_answers.c.headers, upload_answers.c.answers).where(upload_answers.c.name == name)
    with history.connect() as connection:
        rows = connection.execute(query.order_by(upload_answers.c.at.desc()).limit(_MOST_LAYOUTS))
        return {headers: [from_plain(Answer, answer) for answer in answers] for headers, answers in rows}


def remember(history: History, name: str, headers: str, answers: list[Answer]) -> None:
    """An earlier answer stays if its question did not come up this time."""
    by_topic = {answer.topic: answer for answer in (*remembered(history, name).get(headers, ()), *answers)}
    with history.exclusive_transaction() as connection:
        same = (upload_answers.c.name == name, upload_answers.c.headers == headers)
        connection.execute(upload_answers.delete().where(*same))
        row = {"name": name, "headers": headers, "answers": to_plain(list(by_topic.values()))}
        connection.execute(upload_answers.insert().values(**row, at=datetime.now(UTC)))
