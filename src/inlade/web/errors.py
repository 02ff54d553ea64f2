"""Turns errors into JSON responses and error pages."""

import logging
from collections.abc import Mapping

from fastapi.exceptions import RequestValidationError
from starlette.datastructures import URL
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from inlade.errors import InladeError, NoSuchRunError, NotFoundError, UsageError
from inlade.web.accounts.logins import ThrottledError, WrongPasswordError
from inlade.web.responses import json_response, link, page, redirect

logger = logging.getLogger("inlade")

_STATUSES = ((ThrottledError, 429), (WrongPasswordError, 403), (NotFoundError, 404), (UsageError, 409))


def wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/metrics", "/healthz")))


def status_of(error: InladeError) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        faults = (
            f"{'.'.join(map(str, fault['loc'][1:] or fault['loc']))}: {fault['msg']}."
            for fault in error.errors()
        )
        return error_response(request, 422, " ".join(faults))
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    if isinstance(error, NoSuchRunError):
        return error_response(request, 404, f"There is no run {error.number}.")
    if isinstance(error, InladeError):
        status, message = status_of(error), str(error)
        if status == 503:
            logger.warning("A request to the console has failed. %s", error)
            if not hasattr(request.state, "actor"):  # the text may name the state's address
                message = "The console cannot use its state. See its log."
        return error_response(request, status, message)
    return error_response(request, 500, "This is a fault in Inlade. The console's log has the details.")


def error_response(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if wants_json(request):
        return json_response({"error": message}, status, headers)
    if status != 401:
        return page(request, "error", status, message=message, code=status)
    if "hx-request" in request.headers:
        return Response(status_code=401, headers={"HX-Refresh": "true"})
    # A form is not sent again by itself: its page shows how things stand by then.
    url = request.url if request.method == "GET" else URL(request.headers.get("referer", "/"))
    address = url.path + (f"?{url.query}" if url.query else "")
    return redirect(link("login", next=address if address != "/" else None))
