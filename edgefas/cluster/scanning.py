"""Scans each file as a Ray task, which Ray runs again if its worker or its node dies."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import ray

from edgefas.cluster.connection import Assignment, connected, worker_detector
from edgefas.errors import Error, MachineError
from edgefas.scanning.rows import Scanned, scan_file
from edgefas.scanning.scanner import Workers
from edgefas.settings import DetectorSettings

_RETRIES = 3


def _scan(assignment: Assignment, path: Path) -> Scanned | Error:
    try:
        return scan_file(path, worker_detector(assignment))
    except Error as error:  # If it were raised, Ray would wrap it in a traceback.
        return error


def _pass_on_result(path: Path, task: Future[Scanned | Error], result: Future[Scanned]) -> None:
    outcome = task.exception() or task.result()
    if isinstance(outcome, Scanned):
        result.set_result(outcome)
    elif isinstance(outcome, ray.exceptions.WorkerCrashedError | ray.exceptions.OutOfMemoryError):
        result.set_result(Scanned([], f"Cannot read {path}: it ended every worker that tried."))
    elif isinstance(outcome, Error):
        result.set_exception(outcome)
    else:
        result.set_exception(MachineError(f"Ray failed. Run the scan again to resume. {outcome}"))


@contextmanager
def on_cluster(address: str, settings: DetectorSettings, files: int) -> Iterator[Workers]:
    """Scan on a Ray cluster, for the length of the block.

    Args:
        address: The cluster's host and port, or "auto".
        settings: The detector's settings.
        files: How many files there are.

    Yields:
        The workers.

    Raises:
        InputError: The address is malformed.
        MachineError: No cluster answers there.
    """
    assignment = Assignment.of(settings)
    with connected(address, settings) as capacity:
        # Without max_calls=0, a worker with a GPU would be replaced after each file.
        task = ray.remote(max_calls=0, max_retries=_RETRIES, **capacity.options(1))(_scan)

        def submit(path: Path) -> Future[Scanned]:
            result: Future[Scanned] = Future()
            running = task.remote(assignment, path.absolute()).future()
            running.add_done_callback(lambda done: _pass_on_result(path, done, result))
            return result

        yield Workers(submit, min(4 * capacity.units, files))
