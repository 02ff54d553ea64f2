"""Downloads a file over HTTP or HTTPS, and refuses an answer that is only a part of the feed."""

import errno
import hashlib
import json
import logging
import re
import shutil
import time
import urllib.request
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import IO, Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote

from inlade.errors import FeedError, UsageError
from inlade.formats.api_pages import Envelope, one_page_error
from inlade.formats.registry import no_room_for
from inlade.model.retry import retry
from inlade.model.urls import Access, split_url

logger = logging.getLogger("inlade")

_TIMEOUT = 120  # seconds of silence
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_PAUSES = (0.5, 1, 2, 4)  # seconds, where a busy server does not say how long to wait
_LONGEST_WAIT = 300  # seconds
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LINK_PARAMETER = re.compile(rf"<[^>]*>|;\s*([^\s=;,]+)\s*=\s*({_QUOTED}|[^\s;,]*)")
_PAGING_HEADER = re.compile(
    r"(?i)x-(?:wp-|ms-|pagination-)?((?:current-)?page|next-.+|has-more|total-?pages|page-count)"
)
_RANGE = re.compile(r"(?:\w+[ =])?[0-9]+-([0-9]{1,18})/([0-9]{1,18})")
_WEB_PAGE = re.compile(
    rb"(?is)(?:\xef\xbb\xbf)?(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html|head)[\s>]"
)
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_REDIRECTED_TO = "to"  # a stamp's key for the URL after redirects; a digest, as the URL may be signed


def download(address: str, access: Access, copy: Path, known: str | None) -> str:
    """Download to `copy`, and return the file's stamp. No copy is made if `known` is still current."""
    url = access.whole(address)
    headers = {"User-Agent": "inlade"}
    if url.user or url.password:
        headers["Authorization"] = (
            "Basic " + b64encode(unquote(f"{url.user}:{url.password}").encode()).decode()
        )
    for name, value in access.headers:
        if not (name + value).isprintable() or not (name + value).isascii():
            raise UsageError(f"The HTTP header {name!r} has a character that no header can hold.")
        headers[name.title()] = value
    location = f"{url.scheme}://{url.server}{quote(url.path, safe='%/?&=:+,;@!$*~()[]#')}"
    request = _Download(address, location, headers)
    try:
        stamp, is_framed = request.fetch(copy, json.loads(known) if known and known.startswith("{") else {})
        if stamp is None:
            assert known is not None
            return known
        # With neither a length nor chunks, a broken connection looks like the end of the file.
        if not is_framed:
            size = copy.stat().st_size
            request.fetch(copy, {})
            if copy.stat().st_size != size:
                raise EOFError("the server states no length, and two downloads differ in theirs")
    except HTTPError as error:
        error.close()
        advice = "Try again later." if error.code >= 500 else "Check the address and its credentials."
        raise FeedError(f"{address} answered {error.code} {error.reason}. {advice}") from None
    except URLError as error:
        raise FeedError(
            f"Cannot reach {address}: {error.reason}. Check the address and the network."
        ) from None
    except (HTTPException, EOFError, OSError, ValueError) as error:
        copy.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise no_room_for(f"a copy of {address}", error) from error
        raise FeedError(f"The download of {address} was cut short ({error}). Try again.") from None
    with copy.open("rb") as file:
        if _WEB_PAGE.match(file.read(4096)):
            raise FeedError(
                f"{address} answered with a web page, perhaps one for logging in, and not with a feed. "
                "Check the address and its credentials."
            )
    return stamp


class _Download:
    def __init__(self, address: str, location: str, headers: dict[str, str]) -> None:
        self._address, self._location, self._headers = address, location, headers

    def fetch(self, copy: Path, known: dict[str, str]) -> tuple[str | None, bool]:
        """The stamp (None if `known` is current), and whether the answer marked its own end."""
        try:
            with self._open("GET", known) as answer:
                return self._save(answer, copy)
        except HTTPError as error:
            if error.code != HTTPStatus.NOT_MODIFIED or not known:
                raise
            error.close()
            # Without an ETag, 304 only means "not newer", which is also true of an older file put back.
            if "If-None-Match" in known or self._has_same_time(error.headers, known):
                return None, True
        return self.fetch(copy, {})

    def _has_same_time(self, headers: Message, known: dict[str, str]) -> bool:
        if not headers["Last-Modified"]:
            try:
                with self._open("HEAD", {}) as answer:
                    headers = answer.headers
            except HTTPError as error:
                error.close()
        return bool(headers["Last-Modified"]) and headers["Last-Modified"] == known.get("If-Modified-Since")

    @contextmanager
    def _open(self, method: str, known: dict[str, str]) -> Iterator[HTTPResponse]:
        opener = urllib.request.build_opener(_Redirects(known))
        headers = self._headers | _conditions(known, None)

        def ask() -> Any:
            request = urllib.request.Request(self._location, headers=headers, method=method)
            return opener.open(request, timeout=_TIMEOUT)

        try:
            answer = retry(ask, HTTPError, _PAUSES, when=lambda error: error.code in _BUSY, wait=self._wait)
        except HTTPError as error:
            if error.code not in _BUSY:
                raise
            error.close()
            raise FeedError(
                f"{self._address} answered {error.code} {error.reason}, {len(_PAUSES) + 1} times in a row. "
                "Try again later."
            ) from None
        with answer:
            yield answer

    def _wait(self, error: HTTPError, usual_seconds: float) -> None:
        error.close()
        busy = f"{self._address} answered {error.code} {error.reason}"
        seconds = _retry_after(error.headers)
        if seconds is None:
            seconds = usual_seconds
        elif seconds > _LONGEST_WAIT:
            raise FeedError(
                f"{busy}, and asks for a wait of {seconds:,.0f} s. Inlade waits {_LONGEST_WAIT} s at most, "
                "so try again then."
            ) from None
        logger.warning("%s. Trying again in %g s.", busy, seconds)
        time.sleep(seconds)

    def _save(self, answer: HTTPResponse, copy: Path) -> tuple[str, bool]:
        if answer.status == HTTPStatus.PARTIAL_CONTENT:
            raise FeedError(
                f"{self._address} answered 206 {answer.reason}, which is a part of the feed. Ask for all of "
                "it, with no Range header."
            )
        if answer.status not in (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION):
            raise HTTPError(self._location, answer.status, answer.reason, answer.headers, None)
        if header := _paging_header(answer.headers):
            raise one_page_error(self._address, f"{header} header")
        length = answer.length
        with copy.open("wb") as file:
            shutil.copyfileobj(answer, file)
            if length is not None and file.tell() != length:
                raise EOFError(f"{file.tell():,} of {length:,} bytes came")
        stamp = {
            condition: value for name, condition in _CONDITIONS.items() if (value := answer.headers[name])
        }
        if answer.headers["Last-Modified"] == answer.headers["Date"]:  # it may change again in that second
            stamp.pop("If-Modified-Since", None)
        if stamp and answer.url.partition("#")[0] != self._location.partition("#")[0]:
            stamp[_REDIRECTED_TO] = _digest(answer.url)
        return json.dumps(stamp), length is not None or answer.chunked


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Follows redirects, but never sends the user's headers to another server, or leaves HTTPS."""

    def __init__(self, known: dict[str, str]) -> None:
        self._known = known

    def redirect_request(
        self, req: urllib.request.Request, fp: IO[bytes], code: int, msg: str, headers: Message, newurl: str
    ) -> urllib.request.Request:
        old, new = split_url(req.full_url), split_url(newurl)
        if new.scheme not in ("https", old.scheme):
            raise HTTPError(
                req.full_url, code, f"{msg}, to {new.scheme}://, which is not followed", headers, fp
            )
        forwarded = {
            name: value
            for name, value in req.headers.items()
            if (new.server == old.server or name == "User-agent") and name.title() not in _CONDITIONS.values()
        }
        forwarded |= _conditions(self._known, _digest(newurl))
        return urllib.request.Request(newurl, headers=forwarded, method=req.get_method())


def _conditions(known: dict[str, str], redirected_to: str | None) -> dict[str, str]:
    """The conditional headers, if this is the URL that their time and ETag came from."""
    if known.get(_REDIRECTED_TO) != redirected_to:
        return {}
    return {name: known[name] for name in _CONDITIONS.values() if name in known}


def _digest(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def _retry_after(headers: Message) -> float | None:
    """The wait in seconds. A date is compared with the server's own clock."""
    stated = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(?:\.[0-9]+)?", stated):
        return float(stated)
    if (then := _http_date(stated)) is None:
        return None
    return max(0, (then - (_http_date(headers.get("Date", "")) or datetime.now(UTC))).total_seconds())


def _http_date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None


def _paging_header(headers: Message) -> str | None:
    """The header that says that more records follow, if one does."""
    for name, value in _LINK_PARAMETER.findall(", ".join(headers.get_all("Link", []))):
        if name.lower() == "rel" and "next" in value.strip("\"'").lower().split():
            return "Link"
    # PostgREST and others count records in Content-Range, with status 200.
    match = _RANGE.fullmatch(headers.get("Content-Range", "").strip())
    if match and int(match[1]) + 1 < int(match[2]):
        return "Content-Range"
    envelope = Envelope()
    for name, value in headers.items():
        if match := _PAGING_HEADER.fullmatch(name):
            envelope.add((match[1],), value)
    field = envelope.next_page()
    return next((name for name in headers if field and name.endswith(field)), None)
