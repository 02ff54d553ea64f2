"""Reads the entries of `notices`."""

import re
from email.utils import parseaddr
from fnmatch import fnmatchcase
from typing import Annotated, Self, cast
from urllib.parse import urlsplit

from pydantic import ValidationInfo, model_validator

from inlade.model.plans import SOURCE_PREFIX, Email, Occasion, Webhook
from inlade.model.safe_text import shown
from inlade.project.definitions import Channel, Problem
from inlade.project.wording import did_you_mean, quoted_name
from inlade.project.yaml import values
from inlade.project.yaml.base_model import Entry, KeyConflictError, Map, Shape, about
from inlade.project.yaml.document import Scalar, Tree
from inlade.project.yaml.values import STRING, Names, ReadBy, Secret, one_or_list


def _url_of(*schemes: str) -> ReadBy:
    def read(value: Tree) -> Scalar:
        url = values.secret(value)
        try:
            parts = urlsplit(url.text.strip())
            is_valid = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        # The text is not repeated, as it may be a secret.
        if not url.unset and not (is_valid and re.fullmatch("[!-~]+", url.text.strip())):
            raise ValueError(
                f"takes a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}."
            )
        return url

    return ReadBy(read, STRING)


def _addresses(value: Tree) -> tuple[str, ...]:
    for address in (addresses := values.names(value)):
        if not address.isprintable() or not re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(address)[1]):
            raise ValueError(f"takes an e-mail address, not {shown(address)}.")
    return addresses


def _occasions(value: Tree) -> frozenset[Occasion]:
    return frozenset(values.choice(Scalar(name), Occasion) for name in values.names(value))


class NoticeShape(Shape):
    """Someone to tell."""

    webhook: Annotated[Scalar, _url_of("https", "http")] | None = about("A URL to POST JSON to.")
    headers: Map[Secret] = about("More headers for the webhook, such as Authorization.", {})
    email: Annotated[tuple[str, ...], ReadBy(_addresses, one_or_list(STRING))] = about(
        "An address to write to, or a list of them.", ()
    )
    smtp: Annotated[Scalar, _url_of("smtp", "smtp+starttls", "smtps")] | None = about(
        "The mail server, as smtp+starttls://USER:PASSWORD@HOST:PORT."
    )
    from_: Annotated[str, ReadBy(lambda value: _addresses([value])[0], STRING)] | None = about(
        "The sender's address. Default: the first of `email`.", alias="from"
    )
    on: Annotated[frozenset[Occasion], ReadBy(_occasions, one_or_list(STRING))] = about(
        f"Any of {', '.join(Occasion)}. Default: all.", frozenset(Occasion)
    )
    plans: Names = about("Names and patterns of plans, and source:NAME. Default: all.", ("*",))

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if not (ways := self.stated("webhook", "email")):
            raise ValueError("needs `webhook` or `email`.")
        for_other_way = ("email", "smtp", "from") if self.webhook else ("headers",)
        self.forbid(for_other_way, f"does not go with `{ways[0]}`. Make it an entry of its own.")
        if self.email and not self.smtp:
            raise ValueError("needs `smtp`.")
        if self.webhook and "@" in urlsplit(self.webhook.text).netloc:
            raise KeyConflictError(
                "webhook", "takes no user or password. Send `headers: {Authorization: ...}`."
            )
        if self.smtp and self.smtp.text.strip().startswith("smtp:") and "@" in self.smtp.text:
            raise KeyConflictError(
                "smtp", "would send its password in the clear. Use smtp+starttls:// or smtps://."
            )
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch("[ -~]*", value.text.strip()):
                raise KeyConflictError(
                    "headers", f"has {quoted_name(name)}, whose name or value is not plain ASCII."
                )
        declared = cast(Entry, info.context).declared
        known = [*declared["plans"], *(SOURCE_PREFIX + source for source in declared["sources"])]
        for pattern in self.plans if self.stated("plans") else ():
            if not any(fnmatchcase(name, pattern) for name in known):
                raise KeyConflictError(
                    "plans", f"finds no plan for {quoted_name(pattern)}. {did_you_mean(pattern, known)}"
                )
        return self


def read_channel(entry: Entry) -> Channel:
    shape = NoticeShape.model_validate(entry.tree, context=entry)
    way: Webhook | Email | Problem
    if problem := entry.unset_problem(shape.webhook, shape.smtp, *shape.headers.values()):
        way = problem
    elif shape.webhook:
        way = Webhook(
            shape.webhook.text.strip(), {name: value.text.strip() for name, value in shape.headers.items()}
        )
    else:
        assert shape.smtp is not None
        way = Email(shape.smtp.text.strip(), shape.from_ or shape.email[0], shape.email)
    return Channel(way, shape.on, shape.plans)
