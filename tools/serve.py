"""Defines `edgefas serve`, which runs the HTTP API and the review console."""

import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Option

from edgefas._helpers.files import refuse_address
from edgefas.errors import InputError, needs_extra

from . import options
from .output import print_json, reserve_output
from .signals import stop_on_signals
from .site_options import SiteOptions, takes_site_options

log = logging.getLogger(__name__)


@takes_site_options
def serve(
    site_options: SiteOptions,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs EDGEFAS_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, help="The port to listen on. 0 takes a free one.")
    ] = 8000,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="Let this site's pages call /v1/predict and /v1/verify. Can be repeated.",
        ),
    ] = None,
    review: Annotated[
        Path | None, Option(metavar="DIR", help="Keep refused tracks here, for review.")
    ] = None,
    review_days: Annotated[
        float | None, Option(help="How long entries are kept. By default 30; it is remembered.")
    ] = None,
    review_megabytes: Annotated[
        float | None, Option(help="The store's size cap. By default 1000; it is remembered.")
    ] = None,
    incidents: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Keep the list of attacks and outages here. It holds no face. By default it is "
            "in the review folder, or else in ~/.local/state/edgefas.",
        ),
    ] = None,
    keep_incidents: Annotated[
        bool, Option(help="Whether that list is written to disk, to survive a restart.")
    ] = True,
    json: options.Json = False,
) -> None:
    """Serve the HTTP API and the console. A changed model file is taken up at once.

    Example: edgefas serve door.mp4 --review reviews/
    """
    with needs_extra("serve"):
        from edgefas.review.store import ReviewStore
        from edgefas.server.guard import TOKEN_VARIABLE, UPLOAD_TOKEN_VARIABLE, Access
        from edgefas.server.incident_file import default_path
        from edgefas.server.listener import Server, listen
        from edgefas.server.state import ServerState

    # A token that comes from a file often ends in a line break.
    given = map(os.environ.get, (TOKEN_VARIABLE, UPLOAD_TOKEN_VARIABLE))
    token, upload_token = (text and text.strip() for text in given)
    access = Access.checked(host, token, upload_token, allow_origin or ())
    if not review and (review_days, review_megabytes) != (None, None):
        raise InputError("The review queue is off. Give --review DIR too.")
    if incidents and not keep_incidents:
        raise InputError("--no-keep-incidents writes no file. Leave it out, or --incidents.")
    refuse_address(incidents := incidents or default_path(review))
    site = site_options.load()
    with listen(host, port) as listener:
        store = ReviewStore.create(review, review_days, review_megabytes) if review else None
        server = Server(ServerState(site, store, incidents if keep_incidents else None), access)
        stop_on_signals(server.stop)
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        log.info("The console is at %s, and the API's page at %s/docs", url, url)
        if json:  # A GPU's decoder prints to standard output, which is for JSON alone.
            print_json({"url": url}, os.fdopen(reserve_output(), "w", closefd=False))
        server.serve_on(listener)
