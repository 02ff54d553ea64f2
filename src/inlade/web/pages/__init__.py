"""The console's pages, and the forms that they send."""

from fastapi import APIRouter

from inlade.web.pages import entrance, open_rejects, project, runs, users

router = APIRouter(include_in_schema=False)
router.include_router(entrance.router)
router.include_router(project.router)
router.include_router(open_rejects.router)
router.include_router(runs.router)
router.include_router(users.router)
