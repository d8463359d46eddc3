"""Builds the web application, with its routes for cameras and health."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

import edgefas
from edgefas._helpers.files import plain_name
from edgefas._helpers.schema import explain
from edgefas.errors import Error, InputError, LimitError
from edgefas.results import Hint
from edgefas.review.store import Entry
from edgefas.server.answers import (
    Faces,
    Health,
    ModelStatus,
    Readiness,
    Refusal,
    Status,
    Verification,
)
from edgefas.server.feed import preview
from edgefas.server.guard import Access, Guard
from edgefas.server.judging import judging_routes
from edgefas.server.model import WatchedModels
from edgefas.server.openapi import explain_fields, refusals
from edgefas.server.reviewing import review_routes
from edgefas.server.state import ServerState
from edgefas.server.updater import ConflictError
from edgefas.server.updating import update_routes
from edgefas.server.uploads import each_once
from edgefas.video.events import CameraStatus, as_record, has_expired

_PAGE = Path(__file__).with_name("page")
_MALFORMED = {422: "A parameter or a field is unknown, missing, repeated or wrong."}


def _tracks(camera: CameraStatus) -> list[dict[str, Any]]:
    return [as_record(track) for track in camera.tracks if not has_expired(track)]


def _model_record(models: WatchedModels, camera: str | None = None) -> dict[str, Any]:
    detector = models.detector if camera is None else models.by_camera[camera]
    described, file, path = detector.bundle.description, models.file(camera), models.paths[camera]
    status = ModelStatus(
        name=described.name,
        file=plain_name(path.name) if path else None,
        is_updated=camera is not None and models.is_updated(camera),
        backend=detector.backend,
        precision=detector.precision,
        strictness=detector.policy.strictness,
        min_face_size=detector.policy.min_face_size,
        attacks=[gaussian.name for gaussian in described.gaussians if not gaussian.live],
        loaded_at=file.loaded_at,
        fault=file.fault,
    )
    return vars(status)


def _camera_record(state: ServerState, camera: CameraStatus) -> dict[str, Any]:
    name = camera.name
    zone, update = state.site.cameras[name].zone, state.updater and state.updater.status(name)
    return vars(camera) | {
        "tracks": _tracks(camera),
        "model": _model_record(state.models, name),
        "zone": zone and zone.root,
        "update": asdict(update) if update else None,
    }


def _camera_routes(state: ServerState) -> APIRouter:
    router, feed = APIRouter(), state.feed

    @router.get("/events", response_class=StreamingResponse)
    async def events() -> Response:
        """Send the cameras' events as they happen, each a TrackEvent or a CameraEvent.

        They are server-sent events. Trust a `live` only until its `valid_until`.
        """
        if feed.is_full:
            raise HTTPException(503, "Too many listeners. Close one.")
        return StreamingResponse(feed.listen(), media_type="text/event-stream")

    @router.get("/status", response_model=None, responses={200: {"model": Status}})
    def status() -> dict[str, Any]:
        """Describe the model, the cameras' health, recent events and the review queue."""
        review, review_fault = None, None
        try:
            review = state.store and asdict(state.store.summary())
        except Error as error:  # The cameras must still be shown.
            review_fault = str(error)
        return {
            "model": _model_record(state.models),
            "cameras": [_camera_record(state, camera) for camera in state.stream.status.values()],
            "history": [as_record(event) for event in reversed(feed.recent.copy())],
            "review": review,
            "review_fault": review_fault,
            "hints": {hint.value: hint.message for hint in Hint},
        }

    @router.get("/picture", response_class=Response)
    def picture(camera: Annotated[str, Query(description="The camera's name.")]) -> Response:
        """Return a camera's newest frame as a JPEG. The header X-Scene has its size and tracks."""
        if not (snapshot := feed.snapshots.get(camera)):
            raise HTTPException(404, "No such camera is online.")
        jpeg = preview(snapshot)
        scene = {"size": snapshot.frame.size, "tracks": _tracks(state.stream.status[camera])}
        return Response(jpeg, headers={"X-Scene": json.dumps(scene)}, media_type="image/jpeg")

    return router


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
    for router in (judging_routes(state), _camera_routes(state), *reviewing):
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
    answers = [Faces, Verification, Status, Entry, Refusal, Health, Readiness]
    explain_fields(app.openapi()["components"]["schemas"], answers)
    return app
