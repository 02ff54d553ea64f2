"""Assembles the routes of the console and the API into one ASGI application."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from inlade.errors import InladeError
from inlade.web import api, monitoring, pages
from inlade.web.errors import explain
from inlade.web.security import SecurityMiddleware
from inlade.web.services.context import ConsoleContext
from inlade.web.settings import Settings


def application(console: ConsoleContext, settings: Settings) -> ASGIApp:
    app = routes()
    app.state.console, app.state.settings = console, settings
    return SecurityMiddleware(app, settings)


def routes() -> FastAPI:
    app = FastAPI(
        title="Inlade",
        version=version("inlade"),
        openapi_url=f"{api.PREFIX}/openapi.json",
        docs_url=None,  # both would load scripts from another site
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in (api.router, monitoring.router, pages.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (HTTPException, RequestValidationError, ClientDisconnect, InladeError, Exception):
        app.add_exception_handler(kind, explain)
    return app
