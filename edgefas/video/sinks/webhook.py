"""Sends each event to a web server, as a POST of JSON."""

from urllib.parse import unquote

import urllib3

from edgefas.errors import Error
from edgefas.video.events import Event, as_record
from edgefas.video.sinks.network import refuse_expired, split_address


class Webhook:
    """A sink that posts each event once. It neither retries nor follows a redirect.

    Args:
        address: An http:// or https:// URL. A login in it becomes basic authentication.

    Raises:
        InputError: The address cannot be used.
    """

    def __init__(self, address: str) -> None:
        parts = split_address(address, ("https", "http"))
        login, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl()
        headers = urllib3.make_headers(
            basic_auth=unquote(login) or None, basic_auth_encoding="utf-8"
        )
        self._pool = urllib3.PoolManager(1, headers, timeout=1.0, retries=False)

    def send(self, event: Event) -> None:
        """Post an event.

        Args:
            event: An event of any kind.

        Raises:
            Error: The server refused it, or it is a `live` that has expired.
            urllib3.exceptions.HTTPError: The server could not be reached in time.
        """
        refuse_expired(event)
        response = self._pool.request("POST", self._url, json=as_record(event), redirect=False)
        if response.status >= 300:
            raise Error(f"it answered {response.status}")

    def close(self) -> None:
        """Close the connection."""
        self._pool.clear()
