"""Defines the API's request bodies. Unknown fields are refused, so a mistyped `dry_run` writes nothing."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from inlade.model.sources import Load
from inlade.web.accounts.roles import Role
from inlade.web.services.uploads.questions import Topic


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Preview(Body):
    dry_run: StrictBool = False


class Accepting(Body):
    accept: list[str] = Field(
        default=[],
        description="Guards that have tripped, or the `id` of single trips. It lets only those through.",
    )


class RunOptions(Preview, Accepting):
    load: Load | None = None


class Dismissal(Body):
    ids: list[str] | None = Field(None, min_length=1)
    all: StrictBool = False

    @model_validator(mode="after")
    def _names_one_way(self) -> Self:
        if self.all == (self.ids is not None):
            raise ValueError("Send either `ids` or `all`.")
        return self


class AnswerBody(Body):
    topic: Topic = Field(description="That of the open question.")
    value: str | None = Field(None, description="The `value` of one of its readings.")
    columns: dict[str, str] | None = Field(
        None, description="For the topic `columns`: each unknown header, with that of a column, or ''."
    )


class MendBody(Body):
    header: str
    old: str
    new: str
    line: int | None = Field(
        None, ge=0, le=2**40, description="Of a reject. Without it, each cell like `old` is replaced."
    )
    file: str | None = Field(None, description="Of that reject.")
    record: str | None = Field(None, description="For a document, the row's `_record`.")

    @model_validator(mode="after")
    def _names_a_place(self) -> Self:
        if (self.line is None) != (self.file is None):
            raise ValueError("Send both the `file` and the `line` of a reject, or neither.")
        return self


class Mends(Body):
    mends: list[MendBody]


class Roles(Body):
    roles: list[Role] = Field(min_length=1)


class NewUser(Roles):
    name: str
    password: str | None = Field(None, description="Without one, the answer has a link to set it.")


class NewToken(Body):
    label: str = ""


class Refusal(BaseModel):
    error: str
