"""Fills passwords into addresses from the environment, and makes names that hold none."""

import hashlib
import os
import re
from urllib.parse import quote

from edgefas.errors import InputError
from edgefas.errors.redaction import looks_like_address, redact

_HOST = r"(?:\[[0-9A-Fa-f:.%\w]+\]|[\w.${}-]+)(?::\d{1,5})?"
_AT_HOST = re.compile(rf"@(?={_HOST}(?:[/?]|$))")


def _login_end(rest: str) -> int:
    """Find the @ that ends the login in what follows a URL's scheme, or -1 if there is none.

    People type a password as it is, so it may hold the /, ? or # that would otherwise end the host.
    """
    authority = re.split(r"[/?#]", rest)[0]
    standard = authority.rfind("@")
    host, after = authority[standard + 1 :], rest[len(authority) :]
    later = [match.start() for match in _AT_HOST.finditer(rest, len(authority))]
    if ":" not in authority or not later:
        return standard
    is_host = re.fullmatch(_HOST, host) and not after.startswith("#")
    if is_host and (re.search(r"[.\[]|^localhost\b", host) or re.search(r"\?\w+=", after)):
        return standard
    # A guess could send the password, or the events, to the wrong host.
    if is_host or any(re.search(r"[/?]", rest[first : later[-1]]) for first in later):
        raise InputError(
            "It is unclear where the password in an address ends. Write it as ${NAME}, and set "
            "that environment variable. Write an @ in a path as %40."
        )
    return later[-1]


def _escape_login(address: str) -> str:
    url = re.fullmatch(r"(\w+://)(.*)", address)
    if not url or (end := _login_end(url[2])) < 0:
        return address
    login = quote(url[2][:end], safe=":%", errors="surrogateescape")
    return url[1] + re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", login) + url[2][end:]


def expand(address: str) -> str:
    """Make an address ready for use: fill in each ${NAME}, and escape the login.

    Within a URL a variable's value is escaped whole, so any password is safe to use in one.

    Args:
        address: The address as the user wrote it.

    Returns:
        The address to connect to. It may hold a password, so never log it.

    Raises:
        InputError: A variable is not set, or a typed password cannot be told from the path.
    """

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"The environment variable {match[1]} is not set. Set it.")
        in_url = "://" in address[: match.start()]
        return quote(os.fsencode(os.environ[match[1]]), safe="") if in_url else os.environ[match[1]]

    return _escape_login(re.sub(r"\$\{(\w+)\}", value, address))


def public_name(address: str) -> str:
    """Name a source for logs and events: a file by its name, a camera by its host and port.

    Nothing else of an address is used, since some cameras take their password in the path or query.

    Args:
        address: The address as the user wrote it.

    Returns:
        The name. It is "camera" if the host cannot be told from the password.
    """
    if " ! " in address:
        return "gstreamer"
    if os.path.lexists(address) or not ("@" in address or looks_like_address(address)):
        return redact(os.path.basename(address))  # noqa: PTH119
    login, _, rest = re.sub(r"^\w+[:;]?[/\\]{2,}|^\w+:[/\\]", "", address).rpartition("@")
    host = re.split(r"[/\\?#]", rest)[0]
    # With an @ after the start of a path, there is no telling where a password ends.
    return host if re.fullmatch(_HOST, host) and not re.search(r"[/?#]", login) else "camera"


def slug(name: str) -> str:
    """Return a name in characters that are safe in an MQTT topic and in a file's name.

    Args:
        name: Any text. If it has to change, a hash is added, so that no two become the same.
    """
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return plain if plain == name and name else f"{plain}-{digest}"
