"""Holds the checks that the MQTT and webhook outputs share."""

from urllib.parse import SplitResult, urlsplit

from edgefas.errors import Error, InputError
from edgefas.video.addresses import expand
from edgefas.video.events import Event, has_expired


def split_address(address: str, schemes: tuple[str, ...]) -> SplitResult:
    """Check an output's URL, and split it into its parts.

    Args:
        address: The URL, in which each ${NAME} is filled in from the environment.
        schemes: The schemes that the output takes.

    Returns:
        The parts, which always include a host.

    Raises:
        InputError: The URL is malformed, or has another scheme.
    """
    try:
        parts = urlsplit(expand(address))
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise InputError(
        f"The {schemes[0]} address cannot be used. Start it with "
        f"{' or '.join(f'{scheme}://' for scheme in schemes)} and a host, with any login before "
        "the host. Write a password as ${NAME}, and set that environment variable."
    )


def refuse_expired(event: Event) -> None:
    """Keep a `live` event from being sent after its time has run out.

    Args:
        event: The event that is about to be sent.

    Raises:
        Error: It has expired. Its outbox then counts it as missed.
    """
    if has_expired(event):
        raise Error("a live event expired in the queue")
