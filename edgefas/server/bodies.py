"""Defines what a client may send to the routes that judge faces."""

import base64
import re
from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from edgefas._helpers.schema import Schema
from edgefas.settings import StrictnessSetting
from edgefas.verification import MAX_FPS
from edgefas.video.tracking.tracker import MAX_FRAME_INTERVAL

MAX_FRAMES = 300
"""The most pictures in one request to /v1/verify."""
_DATA_URL = re.compile(r"\s*data:.{0,200}?;base64,", re.IGNORECASE)
_URL = re.compile(r"\s*[a-z]{1,10}:", re.IGNORECASE)
# Encoders differ in their alphabet, their padding and their line breaks.
_TO_STANDARD = str.maketrans("-_", "+/", "\r\n")


def _from_base64(value: object) -> bytes:
    if isinstance(value, bytes):  # It came as the body, or as a form's file.
        return value
    if not isinstance(value, str):
        raise ValueError("send the file's content as a string: base64, or a data URL")
    if prefix := _DATA_URL.match(value):
        value = value[prefix.end() :]
    elif _URL.match(value):
        raise ValueError("the server fetches no URL. Send base64, or a data URL that has ;base64,")
    try:
        # One character beyond ASCII would make `translate` very slow.
        text = value.encode("ascii").decode().strip().translate(_TO_STANDARD).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise ValueError("it is neither base64 nor a data URL") from None


File = Annotated[bytes, BeforeValidator(_from_base64), WithJsonSchema({"type": "string"})]


class Upload(Schema):
    """The base class of a request's files and options."""

    max_files: ClassVar[int] = 1

    @staticmethod
    @abstractmethod
    def place_files(files: list[tuple[str, bytes]]) -> dict[str, Any]:
        """Return the fields that a request's files fill.

        Args:
            files: Each file's name in the form, and its content. There is at least one.
        """


class PredictOptions(Schema):
    """The options of /v1/predict. Each may be given in the query or in the body."""

    strictness: StrictnessSetting | None = Field(
        None,
        description="The level to judge at. The default is the server's. A stricter level may be "
        "asked for, and a lower one is refused.",
    )


class PredictBody(PredictOptions, Upload):
    """A picture to judge."""

    image: File = Field(
        description="A JPEG, PNG, WebP or other picture. In JSON it is base64 or a data URL."
    )

    @staticmethod
    def place_files(files: list[tuple[str, bytes]]) -> dict[str, Any]:
        """Take the file as the picture, whatever a form calls it."""
        return {"image": files[0][1]}


class VerifyOptions(PredictOptions):
    """The options of /v1/verify. Each may be given in the query or in the body."""

    fps: float | None = Field(
        None,
        ge=1 / MAX_FRAME_INTERVAL,
        le=MAX_FPS,
        description="How many `frames` were taken in a second. It is needed with frames, and "
        "refused with a video, which has its own times.",
    )
    best_picture: bool = Field(
        False,
        description="Whether a `live` answer includes the aligned face, for a face recogniser.",
    )


class VerifyBody(VerifyOptions, Upload):
    """A short recording of one person: either `video`, or `frames` with `fps`."""

    max_files: ClassVar[int] = MAX_FRAMES

    video: File | None = Field(
        None,
        description="A WebM, MP4 or MOV file, as browsers and phones record them. In JSON it is "
        "base64 or a data URL.",
    )
    frames: list[File] | None = Field(
        None,
        min_length=1,
        description=f"Up to {MAX_FRAMES} pictures in the order in which they were taken, at even "
        "intervals. In JSON each is base64 or a data URL.",
    )

    @staticmethod
    def place_files(files: list[tuple[str, bytes]]) -> dict[str, Any]:
        """Take one file as a video, unless the form calls it a frame, and several as frames."""
        if len(files) == 1 and not files[0][0].startswith("frame"):
            return {"video": files[0][1]}
        return {"frames": [content for _, content in files]}

    @model_validator(mode="after")
    def _has_one_source(self) -> "VerifyBody":
        if (self.video is None) == (self.frames is None):
            raise ValueError("send either `video` or `frames`")
        if (self.fps is None) != (self.frames is None):
            raise ValueError("send `fps` with frames, and not with a video")
        return self
