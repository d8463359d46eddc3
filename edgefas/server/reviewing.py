"""Defines the routes that list, label and delete the review queue's entries."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import Field

from edgefas._helpers.schema import Schema
from edgefas.review.store import Entry, ReviewStore

_MAX_ID = 2**62
EntryId = Annotated[int, Path(ge=0, le=_MAX_ID, description="The entry's `id`.")]
PictureNumber = Annotated[int, Path(ge=0, le=_MAX_ID, description="One of an entry's `pictures`.")]
_GONE = "There is no such entry. It may have expired or been deleted."


class Labelling(Schema):
    """The body of a request that sets an entry's label."""

    label: str | None = Field(
        description="`live`, or a kind of attack, known or new. Null puts it back in the queue."
    )


def review_routes(given: ReviewStore | None) -> APIRouter:
    """Build the routes under /reviews.

    Args:
        given: The store. With None, every route answers 404 and says how to turn the queue on.
    """
    router = APIRouter(prefix="/reviews", tags=["reviews"])

    def store() -> ReviewStore:
        if given is None:
            raise HTTPException(404, "The review queue is off. Start the server with --review DIR.")
        return given

    @router.get("")
    def entries(
        labelled: Annotated[bool, Query(description="List the labelled, not the waiting.")] = False,
        count: Annotated[int, Query(ge=1, le=500, description="The most entries to list.")] = 50,
        before: Annotated[
            int | None, Query(ge=0, le=_MAX_ID, description="List only entries with a lower `id`.")
        ] = None,
    ) -> list[Entry]:
        """List entries, newest first. For the next page, give the last `id` as `before`."""
        return store().entries(labelled, count, before)

    @router.get("/pictures/{number}", response_class=Response)
    def picture(number: PictureNumber) -> Response:
        """Return one of an entry's `pictures` as a JPEG. X-Box has the face's x, y, w and h."""
        if not (found := store().picture(number)):
            raise HTTPException(404, _GONE)
        box = ",".join(f"{value:.1f}" for value in found.box)
        return Response(found.jpeg, headers={"X-Box": box}, media_type="image/jpeg")

    @router.put("/{entry}/label", status_code=204)
    def label(entry: EntryId, body: Labelling) -> None:
        """Set an entry's label. It is on the disk before the answer is sent."""
        if not store().label(entry, body.label):
            raise HTTPException(404, _GONE)

    @router.delete("/{entry}", status_code=204)
    def delete(entry: EntryId) -> None:
        """Delete an entry. Its pictures are overwritten in the store's file."""
        if not store().delete(entry):
            raise HTTPException(404, _GONE)

    return router
