"""Builds the web application, with its routes for pictures, cameras and health."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

import edgefas
from edgefas._helpers.files import plain_name
from edgefas._helpers.schema import explain
from edgefas.errors import Error, InputError, LimitError
from edgefas.results import Face
from edgefas.server.feed import preview
from edgefas.server.guard import Guard
from edgefas.server.reviewing import review_routes
from edgefas.server.state import ServerState
from edgefas.server.uploads import UploadReader
from edgefas.video.events import CameraStatus, as_record, has_expired

_PAGE = Path(__file__).with_name("page")
_FILE = {"type": "string", "format": "binary"}
_UPLOAD = {
    "multipart/form-data": {"schema": {"type": "object", "properties": {"image": _FILE}}},
    "image/*": {"schema": _FILE},
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "It is not a picture, or is damaged."},
    413: {"description": "It has too many bytes or pixels."},
    429: {"description": "Too many at once. Try again."},
}


@dataclass(frozen=True)
class JudgedFace(Face):
    """A face's result as JSON, in which `is_live` is a field."""

    is_live: bool = False  # type: ignore[assignment]


@dataclass(frozen=True)
class Faces:
    """The faces in a picture, largest first."""

    faces: list[JudgedFace]


def _tracks(camera: CameraStatus) -> list[dict[str, Any]]:
    return [as_record(track) for track in camera.tracks if not has_expired(track)]


def _routes(state: ServerState) -> APIRouter:
    router, uploads, feed = APIRouter(), UploadReader(), state.feed

    @router.post(
        "/predict",
        response_model=Faces,
        responses=_REFUSALS,
        openapi_extra={"requestBody": {"required": True, "content": _UPLOAD}},
    )
    async def predict(request: Request) -> Response:
        """Judge the faces in a picture, largest first. The picture is not stored."""
        async with uploads.take(request) as picture:
            prediction = await asyncio.wrap_future(state.batcher.submit(picture))
        return JSONResponse({"faces": [face.to_dict() for face in prediction]})

    @router.get("/events", response_class=StreamingResponse)
    async def events() -> Response:
        """Send the cameras' events as they happen. Trust a `live` only until its `valid_until`."""
        if feed.is_full:
            raise HTTPException(503, "Too many listeners. Close one.")
        return StreamingResponse(feed.listen(), media_type="text/event-stream")

    @router.get("/status")
    def status() -> dict[str, Any]:
        """Describe the model, the cameras' health, recent events and the review queue."""
        model, detector, store = state.model, state.model.detector, state.store
        described, review, review_fault = detector.bundle.description, None, None
        try:
            review = store and asdict(store.summary())
        except Error as error:  # The cameras must still be shown.
            review_fault = str(error)
        return {
            "model": {
                "name": described.name,
                "backend": detector.backend,
                "precision": detector.precision,
                "attacks": [gaussian.name for gaussian in described.gaussians if not gaussian.live],
                "loaded_at": model.loaded_at,
                "fault": model.fault,
            },
            "cameras": [vars(c) | {"tracks": _tracks(c)} for c in state.stream.status.values()],
            "history": [as_record(event) for event in reversed(feed.recent.copy())],
            "review": review,
            "review_fault": review_fault,
        }

    @router.get("/picture", response_class=Response)
    def picture(camera: str) -> Response:
        """Return a camera's newest frame as a JPEG. The header X-Scene has its size and tracks."""
        if not (snapshot := feed.snapshots.get(camera)):
            raise HTTPException(404, "No such camera is online.")
        jpeg = preview(snapshot)
        scene = {"size": snapshot.frame.size, "tracks": _tracks(state.stream.status[camera])}
        return Response(jpeg, headers={"X-Scene": json.dumps(scene)}, media_type="image/jpeg")

    return router


def _explain(request: Request, error: Exception) -> Response:
    """Answer a malformed request. FastAPI would repeat the input, which may not be valid JSON."""
    return JSONResponse({"detail": plain_name(explain(error))}, 422)  # type: ignore[arg-type]


def _answer_with(status: int) -> Callable[[Request, Exception], Response]:
    return lambda request, error: JSONResponse({"detail": plain_name(error)}, status)


def make_app(state: ServerState, token: str | None) -> FastAPI:
    """Build the application: the API under /v1, the console and the health checks.

    Args:
        state: The model, the cameras and the review store that the routes use.
        token: The token that requests to the API must carry. With None, only requests that are
            addressed to loopback are served.
    """
    app = FastAPIOffline(
        title="edgefas", version=edgefas.__version__, redoc_url=None, static_url="/static/docs"
    )
    app.add_middleware(Guard, token=token)
    for kind, status in ((LimitError, 413), (InputError, 400), (Error, 503)):
        app.add_exception_handler(kind, _answer_with(status))
    app.add_exception_handler(RequestValidationError, _explain)

    # The guard checks the token. This only gives the OpenAPI page a field for it.
    described = [Depends(HTTPBearer(auto_error=False))] if token else []
    for router in (_routes(state), review_routes(state.store)):
        app.include_router(router, prefix="/v1", dependencies=described)
    app.mount("/static", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/health")
    async def health() -> dict[str, bool]:
        """Answer for as long as the process runs."""
        return {"alive": True}

    @app.get("/ready", responses={503: {"description": "It is stopping."}})
    async def ready() -> Response:
        """Say whether the model has judged a picture, and the server is not stopping."""
        is_ready = not (state.failure or state.feed.is_closed)
        return JSONResponse({"ready": is_ready}, 200 if is_ready else 503)

    return app
