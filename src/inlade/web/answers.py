"""Responses in JSON."""

import json
from collections.abc import Mapping
from datetime import datetime

from starlette.responses import Response

from inlade.model.results import json_time


def answer(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, as a file's name may hold what UTF-8 cannot."""
    return Response(json.dumps(value, default=_plain), status, headers, "application/json")


def _plain(value: object) -> object:
    return json_time(value) if isinstance(value, datetime) else vars(value)
