"""Refuses requests that lack the token, or that a browser makes for a site that is not allowed."""

import ipaddress
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgefas.errors import InputError

TOKEN_VARIABLE = "EDGEFAS_TOKEN"
UPLOAD_TOKEN_VARIABLE = "EDGEFAS_UPLOAD_TOKEN"
_UPLOAD_PATHS = ("/v1/predict", "/v1/verify")
"""These judge what the caller sends, and show nothing of the server's cameras or its store."""
_MIN_TOKEN_LENGTH = 16
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_MAX_BODY_BYTES = 10_000
"""The limit on the body of any request except an upload, which has its own."""
_POLICY = (
    b"default-src 'self'%s; img-src 'self' blob: data:; media-src blob:; "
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


def _as_browsers_send(origin: str) -> str:
    """Spell an origin as it comes in the Origin header, so that the two can be compared exactly."""
    if not (parts := _ORIGIN.fullmatch(origin.strip().lower())):
        raise InputError(
            "--allow-origin takes one site's scheme, host and port, such as "
            "'https://app.example.com' or 'http://localhost:3000', in ASCII and with no path or "
            "wildcard. Repeat the option for each site."
        )
    scheme, host, port = parts.groups()
    is_default = port in (None, _DEFAULT_PORTS.get(scheme))
    return f"{scheme}://{host}" if is_default else f"{scheme}://{host}:{port}"


@dataclass(frozen=True)
class Access:
    """Says who may call the server.

    Attributes:
        token: Opens every route. With None, only requests that are addressed to loopback are
            served.
        upload_token: Opens only /v1/predict and /v1/verify, so a web page may hold it.
        origins: The other sites whose pages may call those two routes.
    """

    token: str | None = field(default=None, repr=False)
    upload_token: str | None = field(default=None, repr=False)
    origins: frozenset[str] = frozenset()

    @classmethod
    def checked(
        cls, host: str, token: str | None, upload_token: str | None, origins: Iterable[str]
    ) -> "Access":
        """Refuse a weak token, and refuse to serve beyond loopback without one.

        Args:
            host: The address that the server will listen on.
            token: The token, or None if none is set.
            upload_token: The token for uploads, or None if none is set.
            origins: The allowed sites, as the user wrote them.

        Returns:
            The checked settings.

        Raises:
            InputError: A token is needed and missing, or is too short or not plain ASCII, or an
                origin is malformed.
        """
        needed = {}
        if token is not None or upload_token is not None or not is_loopback(host):
            needed[TOKEN_VARIABLE] = token
        if upload_token is not None:
            needed[UPLOAD_TOKEN_VARIABLE] = upload_token
        for variable, value in needed.items():
            if not re.fullmatch(f"[!-~]{{{_MIN_TOKEN_LENGTH},}}", value or ""):
                raise InputError(
                    f"Serving on {host} needs a token of {_MIN_TOKEN_LENGTH} or more ASCII "
                    f"characters, with no space. Run: export {variable}=$(openssl rand -hex 16)"
                )
        if token and token == upload_token:
            raise InputError(f"{UPLOAD_TOKEN_VARIABLE} must differ from {TOKEN_VARIABLE}.")
        return cls(token, upload_token, frozenset(map(_as_browsers_send, origins)))


def _is_foreign(headers: Headers) -> bool:
    """Return whether a browser says that another site made the request.

    A page cannot forge these headers. Other programs do not send them, and are let through.
    """
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _refusal(status: int, detail: str) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"detail": detail}, status, challenge)


def _preflight(headers: Headers) -> Response:
    """Answer the question that a browser asks before it lets another site's page post."""
    allowed = {
        "Access-Control-Allow-Methods": "POST",
        # Web frameworks add headers of their own, and none of them gives any access here.
        "Access-Control-Allow-Headers": headers.get("access-control-request-headers", ""),
        "Access-Control-Max-Age": "600",
    }
    return Response(status_code=204, headers=allowed)


class Guard:
    """Middleware that checks each request, and adds security headers to each response.

    Only the page's own files and the health checks are open, so a new route is guarded by default.

    Args:
        app: The application to guard.
        access: The tokens and the allowed sites.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    def _has_token(self, headers: Headers, path: str) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        tokens = self._access.token, self._access.upload_token if path in _UPLOAD_PATHS else None
        return scheme.lower() == "bearer" and any(
            secrets.compare_digest(given.strip().encode(), token.encode())
            for token in tokens
            if token
        )

    def _own_answer(self, scope: Scope, is_allowed_site: bool) -> Response | None:
        """Return a refusal or a preflight's answer, or None if the request may go on."""
        headers, path, token = Headers(scope=scope), scope["path"], self._access.token
        # A site can point its own name at loopback, but it cannot be called localhost.
        if not (token or is_loopback(re.sub(r":\d+$", "", headers.get("host", "")))):
            return _refusal(
                403, f"Ask for localhost, or set {TOKEN_VARIABLE} to serve under another name."
            )
        is_open = path in ("/", "/health", "/ready", "/docs", "/openapi.json")
        if scope["method"] in ("GET", "HEAD") and (is_open or path.startswith("/static/")):
            return None
        if is_allowed_site and scope["method"] == "OPTIONS":  # A preflight carries no token.
            return _preflight(headers)
        if not is_allowed_site and _is_foreign(headers):
            return _refusal(
                403,
                "Requests from other web sites are refused. Those that --allow-origin names may "
                f"call {' and '.join(_UPLOAD_PATHS)}.",
            )
        # Any program can send an allowed Origin, so that never stands in for the token.
        if token and not self._has_token(headers, path):
            return _refusal(401, "Send the token, as 'Authorization: Bearer TOKEN'.")
        if path not in _UPLOAD_PATHS:
            if "transfer-encoding" in headers:
                return _refusal(411, "Send the body with a Content-Length.")
            if int(headers.get("content-length", 0)) > _MAX_BODY_BYTES:
                return _refusal(413, f"The body is past the limit of {_MAX_BODY_BYTES:,} bytes.")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request with a refusal, or pass it on to the application."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Swagger UI starts from an inline script. Its page holds no text of a user's.
        policy = _POLICY % (b" 'unsafe-inline'" if scope["path"] == "/docs" else b"")
        added = [*_HEADERS, (b"content-security-policy", policy)]
        origin = Headers(scope=scope).get("origin", "")
        is_allowed_site = origin in self._access.origins and scope["path"] in _UPLOAD_PATHS
        if is_allowed_site:  # Refusals get these too, or the page could not read their cause.
            added += [
                (b"access-control-allow-origin", origin.encode()),
                (b"access-control-expose-headers", b"Retry-After"),
                (b"vary", b"Origin"),
            ]

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        answer = self._own_answer(scope, is_allowed_site) or self._app
        await answer(scope, receive, with_headers)
