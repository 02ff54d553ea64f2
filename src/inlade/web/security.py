"""Checks every request before it is routed, and adds the security headers to every response."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inlade.web.errors import error_response, wants_json
from inlade.web.settings import Settings

_SMALL_BODY = 64_000  # bytes: the limit for other requests, and for an upload's form around its file
_MENDS_BODY = 2_000_000
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def too_large(settings: Settings) -> HTTPException:
    return HTTPException(
        413, f"The file is larger than {settings.upload_mb:,} MB. `--max-upload` raises the limit."
    )


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._settings = settings
        self._for_uploads = RequestBodyLimitMiddleware(app, settings.upload_bytes + _SMALL_BODY)
        self._for_mends = RequestBodyLimitMiddleware(app, _MENDS_BODY)
        self._for_others = RequestBodyLimitMiddleware(app, _SMALL_BODY)
        self._names = {name.lower() for name in ("localhost", settings.host, *settings.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["cache-control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        request, is_upload = Request(scope), scope["path"].endswith("/uploads")
        app: ASGIApp = (
            self._for_uploads if is_upload else self._for_mends if _has_mends(request) else self._for_others
        )
        if not self._is_allowed_host(request.headers.get("host", "")):
            app = PlainTextResponse(
                "The console does not go by that name. `--allow-host NAME` adds one.\n", 400
            )
        elif error := self._error_in(request, is_upload):
            app = error_response(request, error.status_code, error.detail)
        await app(scope, receive, send_with_headers)

    def _is_allowed_host(self, host: str) -> bool:
        """Refuse unknown names, against DNS rebinding. An IP address cannot belong to another site."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ip_address(name).is_loopback or not self._is_local()
        except ValueError:
            return False

    def _is_local(self) -> bool:
        return self._settings.host in ("localhost", "::1") or self._settings.host.startswith("127.")

    def _error_in(self, request: Request, is_upload: bool) -> HTTPException | None:
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            return HTTPException(400, "An address cannot hold a NUL character.")
        size = int(request.headers.get("content-length", 0))
        if is_upload and size > self._settings.upload_bytes + _SMALL_BODY:
            return too_large(self._settings)
        if not is_upload and size > (most := _MENDS_BODY if _has_mends(request) else _SMALL_BODY):
            return HTTPException(413, f"A request that is no upload has at most {most:,} bytes.")
        if request.method not in ("GET", "HEAD") and not wants_json(request) and _is_cross_site(request):
            return HTTPException(403, "This form was sent from another site, so nothing was done.")
        return None


def _has_mends(request: Request) -> bool:
    return bool(request.scope["path"].endswith("/mends"))


def _is_cross_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers["host"]
