"""The values that routes take, within what the state database can hold."""

from typing import Annotated

from fastapi import Path, Query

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
