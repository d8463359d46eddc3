"""Defines the routes that update a camera's model from its labels, and undo that."""

from fastapi import APIRouter, HTTPException
from pydantic import Field

from edgefas._helpers.schema import Schema
from edgefas.server.openapi import refusals
from edgefas.server.reviewing import QUEUE_IS_OFF
from edgefas.server.state import ServerState
from edgefas.server.updater import Updater


class Updating(Schema):
    """The body of a request that starts an update."""

    camera: str = Field(description="The camera's name.")
    confirmed: list[int] = Field(
        [], description="The `id` of each of the `suspects` that a person has found to be live."
    )


class Undoing(Schema):
    """The body of a request that undoes an update."""

    camera: str = Field(description="The camera's name.")
    version: str = Field(description="The `version` of the camera's `update` in /v1/status.")


def update_routes(state: ServerState) -> APIRouter:
    """Build the routes under /updates.

    Args:
        state: The server's cameras and its updater. With no review store, the routes answer 404.
    """
    conflict = refusals({409: "An update is running, or the `version` is not the present one."})
    router = APIRouter(prefix="/updates", tags=["updates"], responses=conflict)

    def updater(camera: str) -> Updater:
        if state.updater is None:
            raise HTTPException(404, QUEUE_IS_OFF)
        if camera not in state.site.cameras:
            raise HTTPException(404, "There is no such camera.")
        return state.updater

    @router.post("", status_code=202)
    def update(body: Updating) -> None:
        """Start to update a camera's model from its labels. /v1/status tells how it goes."""
        updater(body.camera).start(body.camera, body.confirmed)

    @router.post("/undo", status_code=204)
    def undo(body: Undoing) -> None:
        """Give a camera the model that it had before its update, or else the configured one."""
        updater(body.camera).undo(body.camera, body.version)

    return router
