"""Refuses requests that lack the token, or that another web site makes through a browser."""

import ipaddress
import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgefas.errors import InputError

TOKEN_VARIABLE = "EDGEFAS_TOKEN"
_MIN_TOKEN_LENGTH = 16
_MAX_BODY_BYTES = 10_000
"""The limit on the body of any request except an upload, which has its own."""
_POLICY = (
    b"default-src 'self'%s; img-src 'self' blob: data:; "
    b"frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
_HEADERS = [
    (b"cache-control", b"no-store"),  # No face may stay in the browser's cache.
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def is_loopback(host: str) -> bool:
    """Return whether a host can be reached only from this machine.

    Args:
        host: A name or an IP address, with no port. No name is looked up, so only "localhost"
            counts.
    """
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(token: str | None, host: str) -> None:
    """Refuse a weak token, and refuse to serve beyond loopback without one.

    Args:
        token: The token, or None if none is set.
        host: The address that the server will listen on.

    Raises:
        InputError: The token is needed and missing, or is too short or not plain ASCII.
    """
    if token is None and is_loopback(host):
        return
    if not re.fullmatch(f"[!-~]{{{_MIN_TOKEN_LENGTH},}}", token or ""):
        raise InputError(
            f"Serving on {host} needs a token of {_MIN_TOKEN_LENGTH} or more ASCII characters, "
            f"with no space. Run: export {TOKEN_VARIABLE}=$(openssl rand -hex 16)"
        )


def _is_foreign(headers: Headers) -> bool:
    """Return whether a browser says that another site made the request.

    A page cannot forge these headers. Other programs do not send them, and are let through.
    """
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


class Guard:
    """Middleware that checks each request, and adds security headers to each response.

    Only the page's own files and the health checks are open, so a new route is guarded by default.

    Args:
        app: The application to guard.
        token: The token that requests must carry. With None, their Host must be loopback.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, path = Headers(scope=scope), scope["path"]
        # A site can point its own name at loopback, but it cannot be called localhost.
        if not (self._token or is_loopback(re.sub(r":\d+$", "", headers.get("host", "")))):
            return 403, f"Ask for localhost, or set {TOKEN_VARIABLE} to serve under another name."
        is_open = path in ("/", "/health", "/ready", "/docs", "/openapi.json")
        if scope["method"] in ("GET", "HEAD") and (is_open or path.startswith("/static/")):
            return None
        if _is_foreign(headers):
            return 403, "Requests from other web sites are refused."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.encode(), self._token.encode())
        ):
            return 401, "Send the token, as 'Authorization: Bearer TOKEN'."
        if path != "/v1/predict":
            if "transfer-encoding" in headers:
                return 411, "Send the body with a Content-Length."
            if int(headers.get("content-length", 0)) > _MAX_BODY_BYTES:
                return 413, f"The body is past the limit of {_MAX_BODY_BYTES:,} bytes."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request with a refusal, or pass it on to the application."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Swagger UI starts from an inline script. Its page holds no text of a user's.
        policy = _POLICY % (b" 'unsafe-inline'" if scope["path"] == "/docs" else b"")

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = message.get("headers", ())
                message["headers"] = [*own, *_HEADERS, (b"content-security-policy", policy)]
            await send(message)

        answer = self._app
        if refusal := self._refusal(scope):
            status, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            answer = JSONResponse({"detail": detail}, status, challenge)
        await answer(scope, receive, with_headers)
