"""Defines the routes that judge what a client uploads."""

import asyncio
import base64
from collections.abc import Coroutine
from typing import Annotated, Any, get_args

import cv2
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import JSONResponse, Response

from edgefas._helpers import limits
from edgefas.pipeline.policy import Strictness
from edgefas.server.answers import Faces, Verification
from edgefas.server.bodies import MAX_FRAMES, PredictBody, PredictOptions, VerifyBody, VerifyOptions
from edgefas.server.openapi import refusals, upload
from edgefas.server.state import ServerState
from edgefas.server.uploads import UploadReader
from edgefas.server.verifier import MAX_SECONDS, MAX_VIDEO_FRAMES
from edgefas.settings import at_strictness
from edgefas.verification import Decision
from edgefas.video.sources.clips import MAX_PIXELS

MAX_RECORDINGS = 16
"""The most recordings that are being read, waiting or being judged at once."""
DECISION_SECONDS = 30
"""The longest time from the end of a recording's upload to its answer."""
_LEVELS: tuple[Strictness, ...] = get_args(Strictness)
_MEGABYTES = f"{limits.UPLOAD_BYTES // 1_000_000} MB"
_REFUSALS = {
    400: "A file is damaged or of the wrong kind, or the form or the JSON is malformed.",
    403: "The strictness is below the server's, or the calling site is not allowed.",
    408: "The upload was too slow.",
    429: "Too many uploads at once. Try again after the seconds in Retry-After.",
}
_VERIFY_REFUSALS = {
    413: f"Over {_MEGABYTES}, {MAX_SECONDS} s, {MAX_FRAMES} pictures, {MAX_VIDEO_FRAMES:,} frames "
    f"of video, or {MAX_PIXELS:,} pixels in a frame.",
    503: f"It was not decided within {DECISION_SECONDS} s.",
}


def _level(asked: Strictness | None, own: Strictness) -> Strictness:
    """Return the level to judge at. A lower one is refused, since to ignore it would mislead."""
    if asked and _LEVELS.index(asked) < _LEVELS.index(own):
        raise HTTPException(
            403,
            f"This server judges at the strictness {own!r}, and a client cannot lower that. Leave "
            "out `strictness`, or start the server with another --strictness.",
        )
    return asked or own


async def _while_awaited(request: Request, work: Coroutine[Any, Any, Decision]) -> Decision:
    """Wait for a decision, and give the work up when its time is over or the client has left."""
    # The body has been read, so the only message that can still come is a disconnection.
    deciding, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait(
            (deciding, leaving), timeout=DECISION_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        if deciding.done():
            return deciding.result()
    finally:
        deciding.cancel()
        leaving.cancel()
    raise HTTPException(
        503,
        f"The recording was not decided within {DECISION_SECONDS} s. Try again, with a shorter or "
        "smaller one.",
        {"Retry-After": "5"},
    )


def judging_routes(state: ServerState) -> APIRouter:
    """Build the routes /predict and /verify.

    Args:
        state: The server's model and its worker threads.
    """
    router = APIRouter()
    # Each route has its own allowance, so that waiting recordings cannot keep pictures out.
    pictures, recordings = UploadReader(PredictBody), UploadReader(VerifyBody, MAX_RECORDINGS)

    @router.post(
        "/predict",
        response_model=Faces,
        responses=refusals(_REFUSALS | {413: f"Over {_MEGABYTES}, or {limits.PIXELS:,} pixels."}),
        openapi_extra=upload(PredictBody, "image/*"),
    )
    async def predict(request: Request, _: Annotated[PredictOptions, Query()]) -> Response:
        """Judge the faces in a picture, largest first. The picture is not stored."""
        async with pictures.take(request) as body:
            level = _level(body.strictness, state.site.strictness)
            prediction = await asyncio.wrap_future(state.batcher.submit(body.image, level))
        return JSONResponse({"faces": [face.to_dict() for face in prediction]})

    @router.post(
        "/verify",
        response_model=Verification,
        responses=refusals(_REFUSALS | _VERIFY_REFUSALS),
        openapi_extra=upload(VerifyBody, "video/*"),
    )
    async def verify(request: Request, _: Annotated[VerifyOptions, Query()]) -> Response:
        """Decide whether a short video, or several frames, shows one live person.

        A second person, a change of face or one picture repeated never gives `live`. Nothing is
        stored.
        """
        async with recordings.take(request) as body:
            level = _level(body.strictness, state.site.strictness)
            detector = at_strictness(state.models.detector, level)
            decision = await _while_awaited(request, state.verifier.decide(body, detector))
        picture = None
        if body.best_picture and decision.best_picture is not None:
            png = cv2.imencode(".png", decision.best_picture)[1].tobytes()
            picture = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return JSONResponse(decision.to_dict() | {"best_picture": picture})

    return router
