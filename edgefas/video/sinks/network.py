"""What the outputs that cross a network share."""

from urllib.parse import SplitResult, urlsplit

from edgefas.errors import Error, InputError
from edgefas.video.addresses import expand
from edgefas.video.events import Event, has_expired


def split_address(address: str, schemes: tuple[str, ...]) -> SplitResult:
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
    if has_expired(event):
        raise Error("a live event expired in the queue")
