"""Builds JSON and HTML responses. Every value in a page is escaped, and no template marks one as safe."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from inlade.model.results import Change, Status, counts_to_show, json_time, reasons_of_levels
from inlade.model.safe_text import printable
from inlade.web.access import form_token
from inlade.web.plain_words import in_plain_words
from inlade.web.services.search import exact_key
from inlade.web.services.uploads.mends import describe_mend

_LONGEST_VALUE = 300


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """The JSON is ASCII, since a file's name may hold bytes that are not valid UTF-8."""
    return Response(json.dumps(value, default=_plain), status, headers, "application/json")


def _plain(value: object) -> object:
    return json_time(value) if isinstance(value, datetime) else vars(value)


def page(request: Request, template: str, status: int = 200, /, **values: object) -> Response:
    actor = getattr(request.state, "actor", None)
    common: dict[str, object] = {
        "request": request,
        "actor": actor,
        "csrf": form_token(request) if actor else "",
    }
    project = request.app.state.console.project.folder.name if actor else ""
    is_plain = not (actor and actor.may("admin")) or values.get("is_upload") or "/uploads" in request.url.path
    common["worded"] = in_plain_words if is_plain else str
    text = _templates.get_template(f"{template}.html").render(common | {"project": project} | values)
    return HTMLResponse(text.encode(errors="backslashreplace"), status)


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def link(*parts: object, **query: object) -> str:
    path = "".join(f"/{quote(str(part), safe=':', errors='replace')}" for part in parts)
    parameters = {name: value for name, value in query.items() if value not in (None, "")}
    return path + (f"?{urlencode(parameters, errors='replace')}" if parameters else "")


def _duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _between(start: datetime | None, end: datetime | None) -> str:
    return _duration(max(0, (end - start).total_seconds())) if start and end else ""


def _shown(value: str, other: str | None = None) -> str:
    """Escape invisible characters, and cut a long value to start just before it differs from `other`."""
    same = next((place for place, (a, b) in enumerate(zip(value, other or "", strict=False)) if a != b), None)
    same = min(len(value), len(other or "")) if same is None else same
    if same > _LONGEST_VALUE - 50:
        value = "…" + value[same - 50 :]
    return printable(value[:_LONGEST_VALUE]) + "…" * (len(value) > _LONGEST_VALUE)


def _changed_columns(change: Change) -> list[str | None]:
    """A row that has only its key still takes one line."""
    shown = (
        name for name in change.after or change.before if change.action == "update" or name not in change.key
    )
    return [*shown] or [None]


def _file_labels(paths: Iterable[str | None]) -> dict[str, str]:
    """Name each file by its name alone or, where two share that, with the folders that tell them apart."""
    labels, unnamed, depth = {}, {path: PurePath(path).parts for path in paths if path}, 1
    while unnamed:
        ends = Counter(parts[-depth:] for parts in unnamed.values())
        for path, parts in list(unnamed.items()):
            if ends[parts[-depth:]] == 1 or depth >= len(parts):
                labels[path] = "/".join(unnamed.pop(path)[-depth:])
        depth += 1
    return labels


_templates = Environment(
    loader=PackageLoader("inlade.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "link": link,
    "between": _between,
    "counts_to_show": counts_to_show,
    "reasons_of_levels": reasons_of_levels,
    "changed_columns": _changed_columns,
    "describe_mend": describe_mend,
    "exact_key": exact_key,
    "statuses": list(Status),
}
_templates.filters |= {
    "number": "{:,}".format,
    "duration": _duration,
    "iso": json_time,
    "utc": lambda timestamp: f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    "file_name": lambda path: PurePath(path).name,
    "file_labels": _file_labels,
    "shown": _shown,
}
