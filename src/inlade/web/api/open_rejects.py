"""Routes for an import's open rejects."""

from typing import Self

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from pydantic import Field, StrictBool, model_validator

from inlade.model.results import OpenRejectPage
from inlade.runs.open_rejects import list_rejects
from inlade.web.access import Console, OperatorToken, ViewerToken
from inlade.web.api.bodies import Body
from inlade.web.api.runs import accepted
from inlade.web.files import open_rejects_download
from inlade.web.parameters import Limit, Offset
from inlade.web.responses import json_response
from inlade.web.services import rejects
from inlade.web.services.run_details import RunRecord

router = APIRouter(prefix="/imports/{name}", tags=["project"])


class Dismissal(Body):
    ids: list[str] | None = Field(None, min_length=1)
    all: StrictBool = False

    @model_validator(mode="after")
    def _names_one_way(self) -> Self:
        if self.all == (self.ids is not None):
            raise ValueError("Send either `ids` or `all`.")
        return self


@router.get("/rejects", response_model=OpenRejectPage)
def get_open_rejects(
    console: Console,
    _: ViewerToken,
    name: str,
    offset: Offset = 0,
    limit: Limit = 100,
    alias: str | None = None,
) -> Response:
    return json_response(list_rejects(console.project, name, alias, offset, limit))


@router.get("/rejects.csv", response_class=FileResponse)
def download_open_rejects(console: Console, _: ViewerToken, name: str, alias: str | None = None) -> Response:
    return open_rejects_download(console, name, alias)


@router.post("/rejects/dismiss", response_model=RunRecord, status_code=202)
def dismiss_rejects(
    console: Console, actor: OperatorToken, name: str, chosen: Dismissal, alias: str | None = None
) -> Response:
    return accepted(console, rejects.dismiss(console, actor, name, alias, chosen.ids))
