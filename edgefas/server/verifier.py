"""Decides on uploaded recordings in threads of their own, within limits on length and on time."""

import asyncio
import copy
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import av

from edgefas.detector import Detector
from edgefas.errors import InputError, LimitError
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.server.bodies import MAX_FRAMES, VerifyBody
from edgefas.verification import Decision, verify
from edgefas.video.sources.clips import MAX_PIXELS, read_clip
from edgefas.video.sources.decoding import open_container

MAX_SECONDS = 15
"""The longest recording."""
MAX_VIDEO_FRAMES = 120 * MAX_SECONDS
_NO_DECODING = {"codec_whitelist": "none", "protocol_whitelist": "none"}


def _check_length(seconds: float, frames: int) -> None:
    if seconds > MAX_SECONDS or frames > MAX_VIDEO_FRAMES:
        passed = f"{MAX_SECONDS} s" if seconds > MAX_SECONDS else f"{MAX_VIDEO_FRAMES:,} frames"
        raise LimitError(f"The recording is past the limit of {passed}. Two or three seconds do.")


def _check_video(video: bytes) -> None:
    """Refuse a long video before it is judged, from its packets: a browser states no length."""
    with closing(read_clip(video)) as frames:  # This refuses any format that is not safe to open.
        next(frames, None)
    with (
        suppress(av.error.FFmpegError),  # `verify` will report the damage.
        open_container(io.BytesIO(video), options=dict(_NO_DECODING)) as container,
    ):
        start = None
        for count, packet in enumerate(container.demux(video=0)):
            if packet.pts is not None and packet.time_base and not packet.is_discard:
                seconds = float(packet.pts * packet.time_base)
                start = seconds if start is None else start
                _check_length(seconds - start, count + 1)


def _decoded(pictures: list[bytes]) -> Iterator[Frame]:
    for number, picture in enumerate(pictures, 1):
        try:
            width, height = (frame := as_frame(picture)).size
            if width * height > MAX_PIXELS:
                raise LimitError(
                    f"{width} x {height} is past the limit of {MAX_PIXELS:,} pixels. Scale it down."
                )
        except InputError as error:
            raise type(error)(f"Frame {number}: {error}") from error
        yield frame


def _decide(body: VerifyBody, detector: Detector) -> Decision:
    if body.frames and body.fps:
        if len(body.frames) > MAX_FRAMES:
            raise LimitError(f"The frames are past the limit of {MAX_FRAMES}. Send fewer.")
        _check_length((len(body.frames) - 1) / body.fps, len(body.frames))
        return verify(_decoded(body.frames), detector, fps=body.fps, read_all=True)
    _check_video(video := body.video or b"")
    return verify(video, detector, max_seconds=MAX_SECONDS)


class Verifier:
    """Runs `verify` for a few recordings at a time, while the others wait for their turn.

    Args:
        workers: How many threads to use. Fewer than the cores leave room for pictures and cameras.
    """

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers, "edgefas-verify")
        # In the pool's own queue, a request that was given up would go on holding its video.
        self._turn = asyncio.Semaphore(workers)

    async def decide(self, body: VerifyBody, detector: Detector) -> Decision:
        """Decide on one recording. If this is cancelled, its thread stops at the next frame.

        Args:
            body: The video, or the frames with their rate.
            detector: Judges the faces.

        Returns:
            The decision.

        Raises:
            InputError: The recording cannot be read, or is past a limit.
        """
        async with self._turn:
            # Closing a copy makes `verify` fail at its next use, and leaves the original open.
            with copy.copy(detector) as own:
                return await asyncio.wrap_future(self._threads.submit(_decide, body, own))
