"""Defines the API's request bodies. Unknown fields are refused, so a mistyped `dry_run` writes nothing."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from inlade.model.sources import Load
from inlade.web.accounts.roles import Role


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


class Roles(Body):
    roles: list[Role] = Field(min_length=1)


class NewUser(Roles):
    name: str
    password: str | None = Field(None, description="Without one, the answer has a link to set it.")


class NewToken(Body):
    label: str = ""


class Refusal(BaseModel):
    error: str
