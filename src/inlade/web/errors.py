"""The one place that turns errors into responses."""

import logging
from collections.abc import Mapping
from urllib.parse import urlencode

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response

from inlade.errors import InladeError, NoSuchRunError, NotFoundError, UsageError
from inlade.web.accounts.logins import ThrottledError, WrongPasswordError
from inlade.web.responses import answer, page

logger = logging.getLogger("inlade")

_STATUSES = ((ThrottledError, 429), (WrongPasswordError, 403), (NotFoundError, 404), (UsageError, 409))


def is_for_a_program(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/metrics", "/healthz")))


def status_of(error: InladeError) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        faults = (
            f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}." for each in error.errors()
        )
        return refusal(request, 422, " ".join(faults))
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    if isinstance(error, NoSuchRunError):
        return refusal(request, 404, f"There is no run {error.number}.")
    if isinstance(error, InladeError):
        if status_of(error) != 503:
            return refusal(request, status_of(error), str(error))
        logger.warning("A request to the console has failed. %s", error)
        is_known = hasattr(request.state, "actor")  # the text may name the state's address
        return refusal(
            request, 503, str(error) if is_known else "The console cannot use its state. See its log."
        )
    return refusal(request, 500, "This is a fault in Inlade. The console's log has the details.")


def refusal(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if is_for_a_program(request):
        return answer({"error": message}, status, headers)
    if status != 401:
        return page(request, "error", status, message=message, code=status)
    if "hx-request" in request.headers:
        return Response(status_code=401, headers={"HX-Refresh": "true"})
    own = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    is_worth_returning = request.method == "GET" and own != "/"
    return RedirectResponse("/login" + (f"?{urlencode({'next': own})}" if is_worth_returning else ""), 303)
