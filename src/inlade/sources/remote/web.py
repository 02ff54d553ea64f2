"""Downloads over HTTP and HTTPS."""

import errno
import json
import re
import shutil
import urllib.request
from base64 import b64encode
from email.message import Message
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import IO
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote

from inlade.errors import FeedError, UsageError
from inlade.formats.registry import no_room_for
from inlade.model.urls import Access, split_url

_TIMEOUT = 120  # seconds of silence
_PAGE = re.compile(
    rb"(?is)(?:\xef\xbb\xbf)?(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html|head)[\s>]"
)
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def download(address: str, access: Access, copy: Path, known: str | None) -> str:
    """Returns the file's stamp. If the server says that `known` still holds, there is no copy."""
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
    conditions = json.loads(known) if known and known.startswith("{") else {}
    try:
        stamp, is_framed = _fetch(location, headers | conditions, copy)
        # With neither a length nor chunks, a broken connection looks like the end of the file.
        if not is_framed:
            size = copy.stat().st_size
            _fetch(location, headers, copy)
            if copy.stat().st_size != size:
                raise EOFError("the server states no length, and two downloads differ in theirs")
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.NOT_MODIFIED and known:
            return known
        raise FeedError(
            f"{address} answered {error.code} {error.reason}. Check the address and its credentials."
        ) from None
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
        if _PAGE.match(file.read(4096)):
            raise FeedError(
                f"{address} answered with a web page, perhaps one for logging in, and not with a feed. "
                "Check the address and its credentials."
            )
    return stamp


def _fetch(location: str, headers: dict[str, str], copy: Path) -> tuple[str, bool]:
    opener = urllib.request.build_opener(_Redirects)
    answer: HTTPResponse
    with opener.open(urllib.request.Request(location, headers=headers), timeout=_TIMEOUT) as answer:
        if answer.status not in (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION):
            raise HTTPError(location, answer.status, answer.reason, answer.headers, None)
        length = answer.length
        with copy.open("wb") as file:
            shutil.copyfileobj(answer, file)
            if length is not None and file.tell() != length:
                raise EOFError(f"{file.tell():,} of {length:,} bytes came")
        conditions = {own: value for name, own in _CONDITIONS.items() if (value := answer.headers[name])}
        if answer.headers["Last-Modified"] == answer.headers["Date"]:  # it may change again in that second
            conditions.pop("If-Modified-Since", None)
        return json.dumps(conditions), length is not None or answer.chunked


class _Redirects(urllib.request.HTTPRedirectHandler):
    """The user's headers go to no other server, and HTTPS is never left."""

    def redirect_request(
        self, req: urllib.request.Request, fp: IO[bytes], code: int, msg: str, headers: Message, newurl: str
    ) -> urllib.request.Request:
        old, new = split_url(req.full_url), split_url(newurl)
        if new.scheme not in ("https", old.scheme):
            raise HTTPError(
                req.full_url, code, f"{msg}, to {new.scheme}://, which is not followed", headers, fp
            )
        kept = {"User-agent", *map(str.capitalize, _CONDITIONS.values())}
        own = {name: value for name, value in req.headers.items() if new.server == old.server or name in kept}
        return urllib.request.Request(newurl, headers=own)
