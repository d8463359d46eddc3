"""Builds the web application, with its page and its health checks."""

from collections.abc import Callable
from pathlib import Path

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

import edgefas
from edgefas._helpers.files import plain_name
from edgefas._helpers.schema import explain
from edgefas.errors import Error, InputError, LimitError
from edgefas.review.store import Entry
from edgefas.server.answers import (
    Faces,
    Health,
    ListedIncident,
    Readiness,
    Refusal,
    Status,
    Verification,
)
from edgefas.server.guard import Access, Guard
from edgefas.server.judging import judging_routes
from edgefas.server.openapi import explain_fields, refusals
from edgefas.server.reviewing import review_routes
from edgefas.server.state import ServerState
from edgefas.server.updater import ConflictError
from edgefas.server.updating import update_routes
from edgefas.server.uploads import each_once
from edgefas.server.watching import camera_routes

_PAGE = Path(__file__).with_name("page")
_MALFORMED = {422: "A parameter or a field is unknown, missing, repeated or wrong."}


async def _refuse_unknown_parameters(request: Request) -> None:
    """Check a query's names. If `stricness=strict` were ignored, the client would never know."""
    known = [
        name
        for parameter in request.scope["route"].dependant.query_params
        for name in getattr(parameter.field_info.annotation, "model_fields", [parameter.alias])
    ]
    for name in each_once(request.query_params.multi_items()):
        if name not in known:
            takes = ", ".join(known) or "none"
            raise HTTPException(
                422, f"The query parameter {name[:50]!r} is unknown. This route takes {takes}."
            )


def _explain(request: Request, error: Exception) -> Response:
    """Answer a malformed request. FastAPI would repeat the input, which may not be valid JSON."""
    return JSONResponse({"detail": plain_name(explain(error))[:1000]}, 422)  # type: ignore[arg-type]


def _answer_with(status: int) -> Callable[[Request, Exception], Response]:
    return lambda request, error: JSONResponse({"detail": plain_name(error)}, status)


def make_app(state: ServerState, access: Access) -> FastAPI:
    """Build the application: the API under /v1, the console and the health checks.

    Args:
        state: The model, the cameras and the review store that the routes use.
        access: The tokens, and the other sites that may call.
    """
    app = FastAPIOffline(
        title="edgefas", version=edgefas.__version__, redoc_url=None, static_url="/static/docs"
    )
    app.add_middleware(Guard, access=access)
    for kind, status in ((LimitError, 413), (ConflictError, 409), (InputError, 400), (Error, 503)):
        app.add_exception_handler(kind, _answer_with(status))
    app.add_exception_handler(RequestValidationError, _explain)

    checks, causes = [Depends(_refuse_unknown_parameters)], dict(_MALFORMED)
    if access.token:  # The guard checks the token. This only gives the OpenAPI page a field for it.
        checks.append(Depends(HTTPBearer(auto_error=False)))
        causes[401] = "The token is missing or wrong."
    reviewing = review_routes(state.store), update_routes(state)
    for router in (judging_routes(state), camera_routes(state), *reviewing):
        app.include_router(router, prefix="/v1", dependencies=checks, responses=refusals(causes))
    app.mount("/static", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/health")
    async def health() -> Health:
        """Answer for as long as the process runs."""
        return Health()

    @app.get(
        "/ready", response_model=Readiness, responses={503: {"description": "It is stopping."}}
    )
    async def ready() -> Response:
        """Say whether the model has judged a picture, and the server is not stopping."""
        is_ready = not (state.failure or state.feed.is_closed)
        return JSONResponse({"ready": is_ready}, 200 if is_ready else 503)

    # FastAPI keeps the document that it has made, so these changes last.
    answers = [Faces, Verification, Status, ListedIncident, Entry, Refusal, Health, Readiness]
    explain_fields(app.openapi()["components"]["schemas"], answers)
    return app
