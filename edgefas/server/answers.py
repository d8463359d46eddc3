"""Defines the server's answers. Their docstrings become the OpenAPI schema's descriptions."""

from dataclasses import dataclass

from edgefas.pipeline.policy import Strictness
from edgefas.results import Face, Hint
from edgefas.review.store import Summary
from edgefas.server.feed import Freshness
from edgefas.server.incident_file import Incident
from edgefas.server.updater import UpdateStatus
from edgefas.verification import Decision
from edgefas.video.events import CameraEvent, CameraStatus, TrackEvent


@dataclass(frozen=True)
class Refusal:
    """Why a request was not carried out. It never means that a face is live.

    Attributes:
        detail: The cause and the remedy, in English.
    """

    detail: str


@dataclass(frozen=True)
class JudgedFace(Face):
    """One face in one picture.

    Attributes:
        is_live: True only for the verdict `live`. Decide by this field.
    """

    is_live: bool = False  # type: ignore[assignment]


@dataclass(frozen=True)
class Faces:
    """The answer for one picture.

    Attributes:
        faces: The faces, largest first. The list is empty if none was found.
    """

    faces: list[JudgedFace]


@dataclass(frozen=True)
class Verification(Decision):
    """The decision on the one person in a recording.

    Attributes:
        face: The face in the frame that decided, or else the last one seen, or null. Its own
            verdict is about that frame alone, so do not decide by it.
        best_picture: The face, aligned for a face recogniser: a PNG of 112 x 112 pixels, as a data
            URL. It is null unless it was asked for and the verdict is `live`.
        is_live: True only for the verdict `live`. Decide by this field.
    """

    face: JudgedFace | None
    best_picture: str | None = None  # type: ignore[assignment]
    is_live: bool = False  # type: ignore[assignment]


@dataclass(frozen=True)
class ModelStatus:
    """A model that is in use, and how it is set.

    Attributes:
        name: The name in its bundle.
        file: The name of the configured bundle's file, or null for the built-in starter.
        is_updated: Whether it is a camera's update from its labels, not the configured model.
        backend: Where it runs: `cpu` or `tensorrt`.
        precision: What its first stage runs in: `int8`, `fp16` or `fp32`.
        strictness: The level that it judges at. A client may only ask for a stricter one.
        min_face_size: Its smallest face to judge, in pixels.
        attacks: The kinds of attack that it has a Gaussian for.
        loaded_at: When it was loaded, in Unix time.
        fault: Why the latest change of its file was not loaded, or null if it was.
    """

    name: str
    file: str | None
    is_updated: bool
    backend: str
    precision: str
    strictness: Strictness
    min_face_size: float
    attacks: list[str]
    loaded_at: float
    fault: str | None


@dataclass(kw_only=True)
class WatchedCamera(Freshness, CameraStatus):
    """A camera's health, counts and settings.

    Attributes:
        model: The model that judges its faces.
        zone: The corners of the part of its picture in which faces count, as shares of the
            picture's width and height. It is null if the whole picture counts.
        update: What it has learnt from its labels. It is null if the review queue is off.
    """

    model: ModelStatus
    zone: list[tuple[float, float]] | None
    update: UpdateStatus | None


@dataclass(frozen=True)
class ListedIncident(Incident):
    """An attack, an outage or an alert at one camera.

    Attributes:
        picture: The number of an attack's best picture in the review store. It is null if the
            review queue is off, or no longer holds that track.
    """

    picture: int | None


@dataclass(frozen=True)
class Status:
    """The server's present state.

    Attributes:
        model: The model that judges uploads, and any camera that has none of its own.
        cameras: The cameras, in the config's order.
        history: Recent camera events and changes of verdict, newest first.
        review: The review queue's counts, or null if it is off or cannot be read.
        review_fault: Why the review queue cannot be read, or null.
        incidents_fault: Why incidents cannot be kept for the next start, or null.
        hints: A short English sentence for each hint, to show to the person.
    """

    model: ModelStatus
    cameras: list[WatchedCamera]
    history: list[TrackEvent | CameraEvent]
    review: Summary | None
    review_fault: str | None
    incidents_fault: str | None
    hints: dict[Hint, str]


@dataclass(frozen=True)
class Health:
    """The answer of a process that runs.

    Attributes:
        alive: Always true.
    """

    alive: bool = True


@dataclass(frozen=True)
class Readiness:
    """Whether to send the server requests.

    Attributes:
        ready: True if the model has judged a picture and the server is not stopping.
    """

    ready: bool
