"""The parameters that routes take. Unknown ones are refused, so that a typing mistake is never ignored."""

from typing import Annotated, Any

from fastapi import HTTPException, Path, Query, Request

_LARGEST = 2**31 - 1

Position = Annotated[int, Path(ge=0, description="An index into the run's `imports`.")]
Before = Annotated[int | None, Query(ge=1, le=_LARGEST, description="Only those with a lower number.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0)]
Start = Annotated[int, Query(ge=0, le=2**40, description="The `next` of the page before.")]
Reason = Annotated[int | None, Query(ge=0, description="An index into `reasons`.")]
ImportName = Annotated[str | None, Query(alias="import")]
Key = Annotated[
    str, Query(max_length=2000, description="Values apart by commas. Each may be `COLUMN=VALUE`.")
]


async def refuse_unknown_parameters(request: Request) -> None:
    """Refuse what the OpenAPI document does not list for the route. A JSON body is checked by its model."""
    operation = _operation(request)
    known = [parameter["name"] for parameter in operation.get("parameters", ()) if parameter["in"] == "query"]
    has_body = "requestBody" in operation
    for name in request.query_params:
        if name not in known:
            takes = f"takes only {', '.join(known)} in its query" if known else "takes no query"
            advice = " Its options go in a JSON body." if has_body and not known else ""
            raise HTTPException(422, f"{name}: This route {takes}.{advice}")
        if len(request.query_params.getlist(name)) > 1:
            raise HTTPException(422, f"{name}: Give it once.")
    if not has_body and b"".join((await request.body()).split()) not in (b"", b"{}", b"null"):
        raise HTTPException(422, "body: This route takes no body.")


def _operation(request: Request) -> dict[str, Any]:
    paths: dict[str, dict[str, dict[str, Any]]] = request.app.openapi()["paths"]
    operations = (operation for path in paths.values() for operation in path.values())
    return next(
        operation for operation in operations if operation["operationId"] == request.scope["route"].name
    )
