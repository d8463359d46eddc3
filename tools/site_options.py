"""Declares the options for a site's cameras, model and outputs, for `stream` and `serve`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edgefas.pipeline.policy import MIN_FACE_SIZE

from . import options

if TYPE_CHECKING:  # This import needs the `stream` extra.
    from edgefas.video.config import Site


@dataclass(frozen=True)
class SiteOptions:
    """A site's settings from the command line. A field that is None keeps the config's value."""

    sources: Annotated[
        list[str] | None,
        Argument(help="Video files, camera URLs, USB camera numbers or GStreamer pipelines."),
    ] = None
    config: Annotated[Path | None, Option(help="A YAML file that names cameras and outputs.")] = (
        None
    )
    model: options.Model = None
    backend: Annotated[
        options.BackendName | None,
        Option(case_sensitive=False, help="Where the networks run. By default auto."),
    ] = None
    locator: options.LocatorName = None
    min_face_size: Annotated[
        float | None,
        Option(help=f"The smallest face to judge, in pixels. By default {MIN_FACE_SIZE}."),
    ] = None
    strictness: Annotated[
        options.StrictnessName | None,
        Option(
            case_sensitive=False,
            help="A stricter level passes fewer attacks and fewer people. By default balanced.",
        ),
    ] = None
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="mqtt://user:${PASSWORD}@host/prefix")
    ] = None
    webhook: Annotated[str | None, Option(metavar="URL", help="POST each event here.")] = None
    metrics: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics, by default on loopback."),
    ] = None
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Write an annotated video for each camera.")
    ] = None

    def load(self) -> "Site":
        """Read the config, if there is one, and put these options on top of it.

        Raises:
            InputError: The config or an option cannot be used.
        """
        from edgefas.video.config import load_site

        changes: dict[str, Any] = {
            name: value.value if isinstance(value, Enum) else value
            for name, value in vars(self).items()
        }
        return load_site(changes.pop("config"), changes.pop("sources") or (), changes)


def takes_site_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one option for each field of SiteOptions.

    Args:
        command: A command whose first parameter is a SiteOptions.

    Returns:
        A function for Typer, which collects those options and passes them to the command.
    """
    shared = inspect.signature(SiteOptions).parameters
    parameters = [*shared.values(), *list(inspect.signature(command).parameters.values())[1:]]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(SiteOptions(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
