"""Sends one notice, by HTTP or SMTP. No error message repeats a URL, which may be a secret."""

import json
import smtplib
import ssl
import urllib.request
from email.message import EmailMessage
from email.utils import formatdate
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

from inlade.model.plans import Email, Webhook
from inlade.model.safe_text import printable

_TIMEOUT = 10  # seconds
_SMTP_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
_FINAL_STATUSES = (400, 413, 422)  # other refusals may end when the receiver, or the project, is mended


class NotSentError(Exception):
    def __init__(self, reason: str, is_final: bool = False) -> None:
        super().__init__(reason)
        self.is_final = is_final


def send(channel: Webhook | Email, notice: dict[str, Any]) -> None:
    try:
        if isinstance(channel, Webhook):
            _post(channel, notice)
        else:
            _mail(channel, notice)
    except HTTPError as error:
        error.close()
        raise NotSentError(f"the server answered {error.code}", error.code in _FINAL_STATUSES) from None
    except smtplib.SMTPResponseException as error:
        is_final = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        raise NotSentError(f"the server answered {error.smtp_code}", is_final) from None
    except smtplib.SMTPRecipientsRefused as error:
        raise NotSentError(f"the server refused {', '.join(error.recipients)}") from None
    except OSError as error:
        raise NotSentError(str(getattr(error, "reason", None) or error).rstrip(".")) from None
    except (HTTPException, ValueError) as error:
        raise NotSentError(type(error).__name__) from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would lose the body, and take the headers to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


def _post(webhook: Webhook, notice: dict[str, Any]) -> None:
    headers = {"Content-Type": "application/json", "User-Agent": "Inlade", **webhook.headers}
    request = urllib.request.Request(webhook.url, json.dumps(notice).encode(), headers)
    urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT).close()


def _mail(email: Email, notice: dict[str, Any]) -> None:
    message, server = EmailMessage(), urlsplit(email.server)
    message["Subject"] = printable(f"[{notice['project']}] {notice['text']}")
    message["From"], message["To"], message["Date"] = email.sender, email.recipients, formatdate()
    message["Message-ID"], message["Auto-Submitted"] = f"<{notice['id']}@inlade>", "auto-generated"
    lines = [notice["text"], "", *notice["detail"].split("\n")]
    message.set_content("\n".join(map(printable, lines)), cte="quoted-printable")
    address = str(server.hostname), server.port or _SMTP_PORTS[server.scheme]
    if server.scheme == "smtps":
        session: smtplib.SMTP = smtplib.SMTP_SSL(
            *address, timeout=_TIMEOUT, context=ssl.create_default_context()
        )
    else:
        session = smtplib.SMTP(*address, timeout=_TIMEOUT)
    with session:
        if server.scheme == "smtp+starttls":
            session.starttls(context=ssl.create_default_context())
        if server.username:
            session.login(unquote(server.username), unquote(server.password or ""))
        if refused := session.send_message(message):
            raise NotSentError(f"the server refused {', '.join(refused)}, and took the others", is_final=True)
