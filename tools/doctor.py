"""edgefas doctor"""

from dataclasses import asdict

import typer

from edgefas.diagnosis import diagnose

from . import options
from .output import print_json, print_table


def doctor(model: options.Model = None, json: options.Json = False) -> None:
    """Report what is installed, which back end `auto` chooses, and what to install for more.

    Example: edgefas doctor
    """
    findings = list(diagnose(model))
    if json:
        for finding in findings:
            print_json(asdict(finding))
    else:
        print_table(
            ("Part", "Ready", "Detail"),
            [(f.part, "yes" if f.ok else "no", f.detail) for f in findings],
        )
    if not findings[-1].ok:
        raise typer.Exit(2)
