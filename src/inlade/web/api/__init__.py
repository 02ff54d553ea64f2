"""Defines the REST API. Its response models are also what the console's pages are rendered from."""

from fastapi import APIRouter

from inlade.web.api import project, runs, uploads, users
from inlade.web.api.bodies import Refusal

PREFIX = "/api/v1"

router = APIRouter(prefix=PREFIX, responses={"4XX": {"model": Refusal}, "5XX": {"model": Refusal}})
router.include_router(project.router)
router.include_router(runs.router)
router.include_router(uploads.router)
router.include_router(users.router)
