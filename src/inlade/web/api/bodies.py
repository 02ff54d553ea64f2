"""Defines the API's request bodies. Unknown fields are refused, so a mistyped `dry_run` writes nothing."""

from pydantic import BaseModel, ConfigDict, Field, StrictBool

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


class Roles(Body):
    roles: list[Role] = Field(min_length=1)


class NewUser(Roles):
    name: str
    password: str | None = Field(None, description="Without one, the answer has a link to set it.")


class NewToken(Body):
    label: str = ""


class Refusal(BaseModel):
    error: str
