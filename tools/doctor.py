"""Defines `edgefas doctor`, which reports what is installed and what can run."""

from dataclasses import asdict
from typing import Annotated

import typer

from edgefas.diagnostics.doctor import diagnose

from . import options
from .output import BAD_INPUT, MACHINE_FAULT, print_json, print_table


def doctor(
    model: options.Model = None,
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Build, check and time the engines in each precision.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Report what is installed, which back end `auto` chooses, and what to install for more.

    Example: edgefas doctor --gpu
    """
    from edgefas.diagnostics.gpu_report import report_gpu

    findings = []
    for finding in (report_gpu if gpu else diagnose)(model):
        findings.append(finding)
        if json:
            print_json(asdict(finding))
    if not json:
        print_table(
            ("Part", "Ready", "Detail"),
            [(f.part, "yes" if f.ok else "no", f.detail) for f in findings],
        )
    if not findings[-1].ok:
        raise typer.Exit(MACHINE_FAULT if gpu else BAD_INPUT)
