"""Defines the routes that list, label and delete the review queue's entries."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import Field

from edgefas._helpers.schema import Schema
from edgefas.review.store import Entry, LabelChangedError, ReviewStore, checked_label
from edgefas.server.openapi import refusals

_MAX_ID = 2**62
EntryId = Annotated[int, Path(ge=0, le=_MAX_ID, description="The entry's `id`.")]
PictureNumber = Annotated[int, Path(ge=0, le=_MAX_ID, description="One of an entry's `pictures`.")]
_GONE = "There is no such entry. It may have expired or been deleted."
QUEUE_IS_OFF = "The review queue is off. Start the server with --review DIR."


class Labelling(Schema):
    """The body of a request that sets an entry's label."""

    label: str | None = Field(
        description="`live`, or a kind of attack, known or new. Null puts it back in the queue."
    )
    expected: str | None = Field(
        None,
        description="The label that you saw, or null for none. If it has changed since, the "
        "request is refused. Leave this out to replace any label.",
    )


def _header(label: str | None) -> dict[str, str]:
    return {"X-Label": quote(label or "")}


def review_routes(given: ReviewStore | None) -> APIRouter:
    """Build the routes under /reviews.

    Args:
        given: The store. With None, every route answers 404 and says how to turn the queue on.
    """
    router = APIRouter(prefix="/reviews", tags=["reviews"])

    def store() -> ReviewStore:
        if given is None:
            raise HTTPException(404, QUEUE_IS_OFF)
        return given

    @router.get("")
    def entries(
        labelled: Annotated[bool, Query(description="List the labelled, not the waiting.")] = False,
        count: Annotated[int, Query(ge=1, le=500, description="The most entries to list.")] = 50,
        before: Annotated[
            int | None, Query(ge=0, le=_MAX_ID, description="List only entries with a lower `id`.")
        ] = None,
        spoofs: Annotated[
            bool, Query(description="Of the waiting, list those called a spoof, not the uncertain.")
        ] = False,
        label: Annotated[str | None, Query(description="List only those with this label.")] = None,
        camera: Annotated[str | None, Query(description="List only this camera's.")] = None,
    ) -> list[Entry]:
        """List entries, newest first. For the next page, give the last `id` as `before`."""
        return store().entries(labelled, count, before, spoofs=spoofs, label=label, camera=camera)

    @router.get("/labels")
    def labels(
        ids: Annotated[
            str,
            Query(
                pattern=r"^[0-9]{1,18}(,[0-9]{1,18}){0,499}$",
                description="Up to 500 entries' `id`, with commas between them.",
            ),
        ],
    ) -> dict[int, str | None]:
        """Return the present label of each entry, by `id`. A deleted entry is left out."""
        return store().labels([int(entry) for entry in ids.split(",")])

    @router.get("/pictures/{number}", response_class=Response)
    def picture(number: PictureNumber) -> Response:
        """Return one of an entry's `pictures` as a JPEG. X-Box has the face's x, y, w and h."""
        if not (found := store().picture(number)):
            raise HTTPException(404, _GONE)
        box = ",".join(f"{value:.1f}" for value in found.box)
        return Response(found.jpeg, headers={"X-Box": box}, media_type="image/jpeg")

    changed = refusals({409: "The entry's label is not the `expected` one."})

    @router.put("/{entry}/label", status_code=204, responses=changed)
    def label(entry: EntryId, body: Labelling, response: Response) -> None:
        """Set an entry's label. It is on the disk before the answer is sent.

        The header X-Label has the label as it is now stored, percent-encoded.
        """
        expected = body.expected if "expected" in body.model_fields_set else ...
        try:
            if not store().label(entry, body.label, expected):
                raise HTTPException(404, _GONE)
        except LabelChangedError as error:
            raise HTTPException(409, str(error), _header(error.label)) from error
        response.headers.update(_header(body.label and checked_label(body.label)))

    @router.delete("/{entry}", status_code=204)
    def delete(entry: EntryId) -> None:
        """Delete an entry. Its pictures are overwritten in the store's file."""
        if not store().delete(entry):
            raise HTTPException(404, _GONE)

    return router
