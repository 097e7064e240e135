"""The web application: the page's files, its requests, and errors as sentences."""

import getpass
import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from tools.errors import PathfinderError
from tools.viewer.routes import comparison, runs, slides, traces
from tools.viewer.run_files import NotFoundError
from tools.viewer.workspace import Workspace


def build_app(workspace: Workspace) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.workspace = workspace
    app.state.default_reviewer = _login_name()
    app.add_route(slides.TILE_PATH, slides.tile)
    for part in (runs, slides, comparison, traces):
        app.include_router(part.router, prefix="/api")
    for kind in (PathfinderError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _as_sentence)
    # Windows may say text/plain, and browsers run no module of that type.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _as_sentence(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        status, message = 422, f"{problem['loc'][-1]}: {problem['msg']}."
    elif isinstance(error, OSError):
        status, message = 500, f"{error}; check the folder's permissions and free space."
    else:
        status, message = 404 if isinstance(error, NotFoundError) else 400, str(error)
    return JSONResponse({"detail": message}, status)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "reviewer"
