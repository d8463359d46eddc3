"""Declares the options that several commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class BackendName(str, Enum):
    """The values of --backend."""

    AUTO = "auto"
    TENSORRT = "tensorrt"
    CPU = "cpu"


class StrictnessName(str, Enum):
    """The values of --strictness."""

    LENIENT = "lenient"
    BALANCED = "balanced"
    STRICT = "strict"


Model = Annotated[Path | None, Option(help="A bundle. By default, the starter model.")]
Backend = Annotated[BackendName, Option(case_sensitive=False, help="Where the networks run.")]
LocatorName = Annotated[
    str | None, Option(help="'yunet' or an ONNX file. By default, the built-in one.")
]
MinFaceSize = Annotated[float, Option(help="Faces smaller than this many pixels are not judged.")]
Strictness = Annotated[
    StrictnessName,
    Option(case_sensitive=False, help="A stricter level passes fewer attacks and fewer people."),
]
Tta = Annotated[bool, Option("--tta", help="Average each view with its mirror image.")]
Json = Annotated[bool, Option("--json", help="Write JSON Lines to standard output.")]
Data = Annotated[
    list[str], Argument(help="CSV manifests, folders named by class, or LAYOUT=FOLDER.")
]
Sources = Annotated[
    list[str] | None, Option("--source", help="Use only this source. Can be repeated.")
]
Exclude = Annotated[
    list[str] | None, Option(help="Leave out this source or label. Can be repeated.")
]
FramesPerVideo = Annotated[int, Option(min=1, max=10_000, help="Frames taken from each video.")]
Output = Annotated[Path, Option("--output", "-o", help="The bundle to write.")]
Report = Annotated[Path | None, Option(help="Write an HTML report here.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")
]
