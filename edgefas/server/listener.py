"""Opens the server's socket, and runs the application on it."""

import asyncio
import socket

import uvicorn

from edgefas.errors import InputError, from_os_error
from edgefas.server.app import make_app
from edgefas.server.guard import Access
from edgefas.server.state import ServerState
from edgefas.video.sinks.outbox import raise_faults

_MAX_CONNECTIONS = 2000


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket.

    Args:
        host: A name or an IP address.
        port: The port, or 0 for any free one.

    Returns:
        The socket, for `Server.serve_on`.

    Raises:
        InputError: The host or the port cannot be used.
        MachineError: The machine lacks the resources to listen.
    """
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
    """A uvicorn server that starts and stops the cameras along with itself.

    Args:
        state: The model, the cameras and the review store.
        access: The tokens, and the other sites that may call.
    """

    def __init__(self, state: ServerState, access: Access) -> None:
        self._state = state
        super().__init__(
            uvicorn.Config(
                make_app(state, access),
                log_level="warning",
                access_log=False,
                ws="none",
                limit_concurrency=_MAX_CONNECTIONS,
                timeout_graceful_shutdown=3,
            )
        )

    def stop(self) -> None:
        """Make `serve_on` end soon. It is safe to call from a signal handler or another thread."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop the cameras first, so that listeners hear every track end before they are closed."""
        await asyncio.to_thread(self._state.stop_cameras)
        await super().shutdown(sockets)

    def serve_on(self, listener: socket.socket) -> None:
        """Serve until `stop` is called, a signal arrives or the cameras' thread fails.

        Args:
            listener: A socket from `listen`.

        Raises:
            Error: The stream or an output failed, or an output lost items to a disk.
        """
        with self._state.running(self.stop):
            self.run([listener])
        if self._state.failure:
            raise self._state.failure
        raise_faults(self._state.outboxes)
