"""A station on a socket."""

import asyncio
import socket

import uvicorn

from edgefas.errors import InputError, from_os_error
from edgefas.server.app import make_app
from edgefas.server.state import ServerState
from edgefas.video.sinks.outbox import raise_faults

_MAX_CONNECTIONS = 2000


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family, backlog=1024)
    except OSError as error:
        raise from_os_error(
            error, f"Cannot listen on {host}, port {port}", "Choose another."
        ) from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{host!r} is no host's name. Check --host.") from error


class Server(uvicorn.Server):
    def __init__(self, state: ServerState, token: str | None) -> None:
        self._state = state
        super().__init__(
            uvicorn.Config(
                make_app(state, token),
                log_level="warning",
                access_log=False,
                ws="none",
                limit_concurrency=_MAX_CONNECTIONS,
                timeout_graceful_shutdown=3,
            )
        )

    def stop(self) -> None:
        """Safe in a signal handler or another thread."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Listeners hear every track end, and are then let go."""
        await asyncio.to_thread(self._state.stop_cameras)
        await super().shutdown(sockets)

    def serve_on(self, listener: socket.socket) -> None:
        with self._state.running(self.stop):
            self.run([listener])
        if self._state.failure:
            raise self._state.failure
        raise_faults(self._state.outboxes)
