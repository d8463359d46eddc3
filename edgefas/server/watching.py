"""Defines the routes that show the cameras: their events, status, pictures and incidents."""

import gzip
import json
import zlib
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import Response, StreamingResponse
from pydantic_core import to_json

from edgefas._helpers.files import plain_name
from edgefas.errors import Error
from edgefas.results import Hint
from edgefas.server.answers import ListedIncident, ModelStatus, Status
from edgefas.server.feed import PICTURE_SIDE, preview
from edgefas.server.incident_file import IncidentKind
from edgefas.server.incidents import REPEAT_SECONDS
from edgefas.server.model import WatchedModels
from edgefas.server.state import ServerState
from edgefas.video.events import CameraStatus, as_record, has_expired


def _compressed(request: Request, content: object) -> Response:
    """Answer with JSON, compressed if the client can read that. The console asks every second."""
    body, headers = to_json(content, inf_nan_mode="null"), {"Vary": "Accept-Encoding"}
    if "gzip" in map(str.strip, request.headers.get("accept-encoding", "").split(",")):
        body, headers["Content-Encoding"] = gzip.compress(body, 3), "gzip"
    return Response(body, headers=headers, media_type="application/json")


def _sight(state: ServerState, camera: CameraStatus) -> dict[str, Any]:
    """Say who is in a camera's view, and how current that is."""
    tracks = [as_record(track) for track in camera.tracks if not has_expired(track)]
    return vars(state.feed.freshness(camera)) | {"tracks": tracks}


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
        **_sight(state, camera),
        "model": _model_record(state.models, name),
        "zone": zone and zone.root,
        "update": asdict(update) if update else None,
    }


def _listed(state: ServerState, count: int, kind: IncidentKind | None) -> list[ListedIncident]:
    incidents, pictures = state.incidents.newest(count, kind), {}
    attacks = {each.id: (each.camera, each.track, each.time) for each in incidents if each.track}
    if state.store and attacks:
        with suppress(Error):  # The status names the store's fault, and the list must still show.
            found = state.store.spoof_pictures(attacks.values(), REPEAT_SECONDS)
            pictures = dict(zip(attacks, found, strict=True))
    return [ListedIncident(**vars(each), picture=pictures.get(each.id)) for each in incidents]


def camera_routes(state: ServerState) -> APIRouter:
    """Build the routes that show the cameras.

    Args:
        state: The stream, and what watches it.
    """
    router, feed = APIRouter(), state.feed

    @router.get("/events", response_class=StreamingResponse)
    async def events() -> Response:
        """Send the cameras' events as they happen, each a TrackEvent or a CameraEvent.

        They are server-sent events. Trust a `live` only until its `valid_until`.
        """
        if feed.is_full:
            raise HTTPException(503, "Too many listeners. Close one.")
        return StreamingResponse(feed.listen(), media_type="text/event-stream")

    @router.get("/status", response_model=Status)
    def status(request: Request) -> Response:
        """Describe the model, the cameras' health, recent events and the review queue."""
        review, review_fault = None, None
        try:
            review = state.store and asdict(state.store.summary())
        except Error as error:  # The cameras must still be shown.
            review_fault = plain_name(error)
        content = {
            "model": _model_record(state.models),
            "cameras": [_camera_record(state, camera) for camera in state.stream.status.values()],
            "history": [as_record(event) for event in reversed(feed.recent.copy())],
            "review": review,
            "review_fault": review_fault,
            "incidents_fault": state.incidents.fault,
            "hints": {hint.value: hint.message for hint in Hint},
        }
        return _compressed(request, content)

    @router.get("/incidents", response_model=list[ListedIncident])
    def incidents(
        request: Request,
        count: Annotated[int, Query(ge=1, le=50_000, description="The most to list.")] = 50,
        kind: Annotated[IncidentKind | None, Query(description="List only this kind.")] = None,
    ) -> Response:
        """List the outages that still last, then attacks, outages and alerts, newest first."""
        return _compressed(request, _listed(state, count, kind))

    @router.get("/picture", response_class=Response)
    def picture(
        camera: Annotated[str, Query(description="The camera's name.")],
        side: Annotated[
            int, Query(ge=32, le=PICTURE_SIDE, description="The longest side, in pixels.")
        ] = PICTURE_SIDE,
    ) -> Response:
        """Return a camera's newest frame as a JPEG. It is old if the camera has stalled.

        The header X-Scene is JSON with the frame's `size`, the JPEG's `checksum`, and the camera's
        `state`, `silence`, `max_silence` and `tracks`, as in the status.
        """
        if not (snapshot := feed.snapshots.get(camera)):
            raise HTTPException(404, "No such camera is online.")
        sight = _sight(state, state.stream.status[camera])  # A newer frame may come while encoding.
        jpeg = preview(snapshot, side)
        scene = {"size": snapshot.frame.size, "checksum": zlib.crc32(jpeg), **sight}
        return Response(jpeg, headers={"X-Scene": json.dumps(scene)}, media_type="image/jpeg")

    return router
