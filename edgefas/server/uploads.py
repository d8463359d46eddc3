"""Reads uploaded pictures into memory, within limits. No upload ever touches the disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from edgefas._helpers import limits

MAX_REQUESTS = 64
MAX_HELD_BYTES = 8 * limits.UPLOAD_BYTES
"""The limit on the bytes of all uploads together that are being read or judged."""
_READ_SECONDS = 30


class _Form(MultiPartParser):
    spool_max_size = limits.UPLOAD_BYTES  # Past this, Starlette would use a temporary file.


def _check_size(size: int) -> None:
    if size > limits.UPLOAD_BYTES:
        raise HTTPException(
            413, f"The upload is past the limit of {limits.UPLOAD_BYTES:,} bytes. Scale it down."
        )


async def _picture(request: Request, chunks: AsyncGenerator[bytes, None]) -> bytes:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return b"".join([chunk async for chunk in chunks])
    form = await _Form(request.headers, chunks, max_files=1, max_fields=16).parse()
    try:
        for part in form.values():
            if isinstance(part, UploadFile):
                return await part.read()
    finally:
        await form.close()
    raise MultiPartException("It holds no file.")


class UploadReader:
    """Reads uploads, and refuses new ones while too many are held.

    Only the event loop uses it, so its counts need no lock.
    """

    def __init__(self) -> None:
        self._requests = self._bytes = 0

    def _check_load(self) -> None:
        if self._requests > MAX_REQUESTS or self._bytes > MAX_HELD_BYTES:
            raise HTTPException(429, "Too many pictures at once. Try again.", {"Retry-After": "1"})

    @asynccontextmanager
    async def take(self, request: Request) -> AsyncIterator[bytes]:
        """Read one upload. It counts towards the limits until the block ends.

        Args:
            request: Its body is the picture, or a form with one file.

        Yields:
            The picture's bytes.

        Raises:
            HTTPException: The form is malformed (400), the upload is too slow (408) or too large
                (413), or too many are held (429).
        """
        size = 0

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal size
            async for chunk in request.stream():
                size += len(chunk)
                self._bytes += len(chunk)
                _check_size(size)
                if self._bytes > MAX_HELD_BYTES:
                    self._check_load()
                yield chunk

        self._requests += 1
        try:
            _check_size(int(request.headers.get("content-length", 0)))
            self._check_load()
            try:
                picture = await asyncio.wait_for(_picture(request, chunks()), _READ_SECONDS)
            except (asyncio.TimeoutError, ClientDisconnect):
                raise HTTPException(408, f"The upload did not end in {_READ_SECONDS} s.") from None
            except MultiPartException as error:
                raise HTTPException(400, f"Send a form with one file. {error.message}") from None
            yield picture
        finally:
            self._requests -= 1
            self._bytes -= size
