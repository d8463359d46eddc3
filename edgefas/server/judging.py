"""Defines the routes that judge what a client uploads."""

import asyncio
from typing import Annotated, get_args

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import JSONResponse, Response

from edgefas._helpers import limits
from edgefas.pipeline.policy import Strictness
from edgefas.server.answers import Faces
from edgefas.server.bodies import PredictBody, PredictOptions
from edgefas.server.openapi import refusals, upload
from edgefas.server.state import ServerState
from edgefas.server.uploads import UploadReader

_LEVELS: tuple[Strictness, ...] = get_args(Strictness)
_MEGABYTES = f"{limits.UPLOAD_BYTES // 1_000_000} MB"
_REFUSALS = {
    400: "A file is damaged or of the wrong kind, or the form or the JSON is malformed.",
    403: "The strictness is below the server's, or the calling site is not allowed.",
    408: "The upload was too slow.",
    429: "Too many uploads at once. Try again after the seconds in Retry-After.",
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


def judging_routes(state: ServerState) -> APIRouter:
    """Build the routes /predict and /verify.

    Args:
        state: The server's model and its worker threads.
    """
    router, pictures = APIRouter(), UploadReader(PredictBody)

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

    return router
