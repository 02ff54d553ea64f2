"""The console's pages, and the forms that they send."""

from fastapi import APIRouter

from inlade.web.pages import accounts, project, runs, uploads

router = APIRouter(include_in_schema=False)
router.include_router(accounts.router)
router.include_router(project.router)
router.include_router(runs.router)
router.include_router(uploads.router)
