"""Takes passwords out of errors, log lines and the command's messages.

A mistyped address cannot be parsed, so the filter goes by what looks like one, and hides too much
rather than too little. Only the host and the port are left, since devices and webhooks also take
their secret in the path or the query.
"""

import logging
import re
from typing import Any

HIDDEN = "***"
# The slashes may be mistyped, and pathlib turns two into one. A single letter is a Windows drive.
_SCHEME = (
    r"(?:(?<![a-z])[a-z][a-z0-9+]{1,15}:[/\\]+"
    r"|(?<![a-z])(?:rtsp|rtmp|http|mqtt)s?(?:[:;]?[/\\]{2,}|:(?=\S)))"
)
# This matches the rest of a word, without the quotes and punctuation that a sentence puts after it.
_REST = r"""\S*[^\s'"`.,:;)\]}]"""
_HOST = r"(?:\[[0-9a-f:.%]+\]|[\w.${}-]+)"
# With no scheme, an address starts a word, with a login or with a host and its port.
_START = r"""(?<![^\s'"(=])"""
_LOGIN = r"[a-z_][\w.%-]*[:;]\S+@"
# After a slash a login could be a file's name, so there it counts only if a host follows.
_BARE_LOGIN = rf"(?:{_START}{_LOGIN}(?=[\w\[])|(?<=/){_LOGIN}(?={_HOST}(?::\d|/)|\d+\.\d+\.))"
_BARE_HOST = r"(?:[a-z][\w.-]*|\d+(?:\.\d+){3}|\[[0-9a-f:]+\]):\d{1,5}/"
_QUERY = r"\?(?=[\w-]+=)"
_NAMED = r"(?<![a-z])(?:pass(?:word|wd|phrase)?|pwd?|secret|token|api_?key)=(?!\$[({])"
_RULES = [
    # Hide a login. A password may hold any character, so it runs to the last @ of the line.
    (rf"({_SCHEME})[^\n]{{0,999}}@", rf"\1{HIDDEN}@"),
    (rf"(?={_BARE_LOGIN})(?!\S*{re.escape(HIDDEN)}@){_LOGIN}", rf"{HIDDEN}@"),
    # Hide a login whose @ was left out or cut off. Its colon is not followed by a port number.
    (rf"({_SCHEME})[\w.%-]+:(?!\d{{1,5}}\W*(?:[/?\s]|$)|\$\{{|{_SCHEME}){_REST}", rf"\1{HIDDEN}"),
    # Hide a path or a query.
    (rf"((?:{_SCHEME}|{re.escape(HIDDEN)}@){_HOST}(?::\d+)?[/\\?#]){_REST}", rf"\1{HIDDEN}"),
    (rf"({_START}{_BARE_HOST}|{_QUERY}){_REST}", rf"\1{HIDDEN}"),
    # Hide a named secret elsewhere, as in a GStreamer pipeline.
    (rf"""({_NAMED})(?:"[^"\n]*"|'[^'\n]*'|{_REST})""", rf"\1{HIDDEN}"),
]
_PATTERNS = [(re.compile(pattern, re.IGNORECASE), kept) for pattern, kept in _RULES]
_ADDRESS = re.compile(rf"{_SCHEME}|{_QUERY}|{_NAMED}|{_BARE_LOGIN}|^{_BARE_HOST}", re.IGNORECASE)
# Our own messages point to these pages, so their addresses are left whole.
_PUBLIC = re.compile(
    r"(https://(?:huggingface\.co|github\.com|\w+\.nvidia\.com)/[\w/.-]*"
    r"|http://[\w.:\[\]]+:\d+/docs)(?!\S*[@=])"
)


def redact(text: str) -> str:
    """Hide the login, path and query of everything in a text that looks like an address.

    Args:
        text: A message, of one or more lines.

    Returns:
        The text, with `***` in place of what could be a secret.
    """
    parts = _PUBLIC.split(text)
    for pattern, kept in _PATTERNS:
        parts[::2] = [pattern.sub(kept, part) for part in parts[::2]]
    return "".join(parts)


def looks_like_address(text: str) -> bool:
    """Say whether a text is a network address, even a mistyped one, and not a name or a path."""
    return bool(_ADDRESS.search(text))


def redact_chain(error: BaseException | None) -> None:
    """Redact an exception and those behind it in place, since a traceback prints them all."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        error.args = tuple(redact(a) if isinstance(a, str) else a for a in error.args)
        if isinstance(error, OSError) and looks_like_address(name := str(error.filename)):
            OSError.filename.__set__(error, redact(name))
        error = error.__cause__ or error.__context__


def redact_logs() -> None:
    """Pass every record of the `edgefas` loggers through `redact`, whatever handles it.

    A filter on the `edgefas` logger would not see the records of the loggers below it.
    """
    make_record = logging.getLogRecordFactory()

    def make_redacted(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        if str(record.name).partition(".")[0] == "edgefas":
            record.msg, record.args = redact(record.getMessage()), ()
            redact_chain(record.exc_info[1] if record.exc_info else None)
        return record

    logging.setLogRecordFactory(make_redacted)
