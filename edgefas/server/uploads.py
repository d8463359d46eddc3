"""Reads uploads into memory, within limits. No upload ever touches the disk."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from edgefas._helpers import limits
from edgefas.server.bodies import MAX_FRAMES, Upload

MAX_REQUESTS = 64
MAX_HELD_BYTES = 8 * limits.UPLOAD_BYTES
"""The limit on the bytes of one route's uploads together that are being read or judged."""
_READ_SECONDS = 30
_MAX_OPTIONS = 16
_MAX_JSON_MARKS = 4 * (MAX_FRAMES + _MAX_OPTIONS)
# No picture or video starts so. The Content-Type is no guide, since `fetch` and curl set others.
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s{0,100}[{\["]')
_Fields = list[tuple[str, Any]]
Body = TypeVar("Body", bound=Upload)


class _Form(MultiPartParser):
    spool_max_size = limits.UPLOAD_BYTES  # Past this, Starlette would use a temporary file.


def _check_size(size: int) -> None:
    if size > limits.UPLOAD_BYTES:
        raise HTTPException(
            413, f"The upload is past the limit of {limits.UPLOAD_BYTES:,} bytes. Scale it down."
        )


def each_once(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Collect a request's fields, and refuse to choose between two values for one of them.

    Args:
        fields: Each name with its value.

    Raises:
        HTTPException: A name is there twice (422).
    """
    found: dict[str, Any] = {}
    for name, value in fields:
        if name in found:
            raise HTTPException(422, f"{name[:50]!r} is given twice. Give it once.")
        found[name] = value
    return found


def _json_fields(body: bytes) -> _Fields:
    # Millions of tiny values would take far more memory and time than their text.
    if sum(map(body.count, b",[{")) > _MAX_JSON_MARKS:
        raise HTTPException(
            413,
            f"The JSON has too many values. Send each file as one string of base64, and at most "
            f"{MAX_FRAMES} frames.",
        )
    try:
        fields = json.loads(body, object_pairs_hook=each_once)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise HTTPException(422, "Send a JSON object. /docs lists its keys.")
    return list(fields.items())


class UploadReader(Generic[Body]):
    """Reads one route's uploads, and refuses new ones while too many are held.

    Only the event loop uses it, so its counts need no lock.

    Args:
        kind: What the route takes.
        max_requests: How many uploads may be held at once.
    """

    def __init__(self, kind: type[Body], max_requests: int = MAX_REQUESTS) -> None:
        self._kind, self._max_requests = kind, max_requests
        self._requests = self._bytes = 0

    def _check_load(self) -> None:
        if self._requests > self._max_requests or self._bytes > MAX_HELD_BYTES:
            raise HTTPException(429, "Too many uploads at once. Try again.", {"Retry-After": "1"})

    def _checked(self, fields: _Fields) -> Body:
        try:
            return self._kind.model_validate(each_once(fields))
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_input=False)) from None

    async def _form_fields(self, request: Request, chunks: AsyncGenerator[bytes, None]) -> _Fields:
        most = self._kind.max_files
        try:
            form = await _Form(
                request.headers, chunks, max_files=most, max_fields=_MAX_OPTIONS
            ).parse()
            try:
                parts = form.multi_items()
                files = [(n, await part.read()) for n, part in parts if not isinstance(part, str)]
            finally:
                await form.close()
            if not files:
                raise MultiPartException("It holds no file.")
        except MultiPartException as error:
            wanted = "one file" if most == 1 else f"one video, or up to {most} frames"
            status = 413 if most > 1 and error.message.startswith("Too many files") else 400
            raise HTTPException(status, f"Send a form with {wanted}. {error.message}") from None
        # Browsers and Swagger UI send a field that was left blank as empty text.
        options = [(name, part) for name, part in parts if part and isinstance(part, str)]
        return [*options, *self._kind.place_files(files).items()]

    async def _read(self, request: Request, chunks: AsyncGenerator[bytes, None]) -> Body:
        query: _Fields = [*request.query_params.multi_items()]
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return self._checked(query + await self._form_fields(request, chunks))
        body = b"".join([chunk async for chunk in chunks])
        if _JSON_START.match(body):  # Decoding it takes too long for the event loop.
            return await asyncio.to_thread(lambda: self._checked(query + _json_fields(body)))
        return self._checked([*query, *self._kind.place_files([("", body)]).items()])

    @asynccontextmanager
    async def take(self, request: Request) -> AsyncIterator[Body]:
        """Read one upload. It counts towards the limits until the block ends.

        Args:
            request: Its body is a file, a form or JSON. Its query may hold options.

        Yields:
            The files' bytes and the options.

        Raises:
            HTTPException: The body is malformed (400 or 422), too slow (408) or too large (413), or
                too many uploads are held (429).
            RequestValidationError: A field is unknown, missing or wrong.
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
                body = await asyncio.wait_for(self._read(request, chunks()), _READ_SECONDS)
            except (asyncio.TimeoutError, ClientDisconnect):
                raise HTTPException(408, f"The upload did not end in {_READ_SECONDS} s.") from None
            yield body
        finally:
            self._requests -= 1
            self._bytes -= size
