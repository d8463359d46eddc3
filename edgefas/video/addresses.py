"""Addresses and names: passwords come in from the environment, and never go out again."""

import hashlib
import os
import re
from urllib.parse import quote

from edgefas.errors import InputError


def expand(address: str) -> str:
    """Fill in each ${NAME}. Within a URL the value is escaped, so any password is safe to use."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"The environment variable {match[1]} is not set. Set it.")
        in_url = "://" in address[: match.start()]
        return quote(os.environ[match[1]], safe="") if in_url else os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, address)


def public_name(address: str) -> str:
    """Of a URL only the host and port: some cameras take their password in the path or query."""
    if " ! " in address:
        return "gstreamer"
    if "://" not in address and "@" not in address:
        return os.path.basename(address)  # noqa: PTH119
    # With an @ further on, there is no telling where a password ends.
    return re.split(r"[/?#]", host)[0] if (host := _after_login(address)) else "camera"


def _after_login(address: str) -> str:
    rest = address.partition("://")[2] or address
    login, _, host = rest.rpartition("@")
    return "" if re.search(r"[/?#]", login) else host


def slug(name: str) -> str:
    """For a topic or a file. A name that had to change gets a hash, so no two become the same."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return plain if plain == name and name else f"{plain}-{digest}"
