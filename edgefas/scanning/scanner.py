"""Runs a whole scan: lists the files, hands them to workers, and writes the table."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from edgefas._helpers.processor import worker_count
from edgefas._helpers.progress import track
from edgefas.data.media import VIDEO_SUFFIXES
from edgefas.pipeline.images import IMAGE_SUFFIXES, list_files
from edgefas.scanning.journal import Journal
from edgefas.scanning.rows import Scanned, scan_file
from edgefas.scanning.tables import Table
from edgefas.settings import DetectorSettings

log = logging.getLogger(__name__)
_COMMIT_SECONDS = 0.25
"""The journal is written this often, since a write takes longer than judging one picture."""


class Workers(NamedTuple):
    """The threads or cluster nodes that scan files.

    Attributes:
        submit: Starts scanning a file, and returns its future result.
        max_pending: How many files to have submitted at a time, so that no worker is idle.
    """

    submit: Callable[[Path], Future[Scanned]]
    max_pending: int


Pool = Callable[[DetectorSettings, int], AbstractContextManager[Workers]]
"""Starts workers, given the detector's settings and the number of files to scan."""


@contextmanager
def on_this_machine(settings: DetectorSettings, files: int) -> Iterator[Workers]:
    """Scan with threads that share one detector, for the length of the block.

    Args:
        settings: The detector's settings.
        files: How many files there are. For a single file the detector uses every core.

    Yields:
        The workers.
    """
    detector, stopping = settings.open(threads=1 if files > 1 else None), threading.Event()
    with ThreadPoolExecutor(worker_count()) as threads:
        try:
            yield Workers(
                lambda path: threads.submit(scan_file, path, detector, stopping), 4 * worker_count()
            )
        finally:
            stopping.set()


def _finish(
    stamps: dict[Path, str], workers: Workers, journal: Journal
) -> Iterator[tuple[Path, Scanned]]:
    """Scan the files, and yield each one's result once it is in the journal."""
    waiting = iter(stamps)
    running: dict[Future[Scanned], Path] = {}
    while True:
        finished, deadline = [], time.monotonic() + _COMMIT_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            for path in itertools.islice(waiting, workers.max_pending - len(running)):
                running[workers.submit(path)] = path
            if not running:
                break
            done = wait(running, left, FIRST_COMPLETED).done
            finished += [(running.pop(future), future.result()) for future in done]
        if finished:
            journal.record((path, stamps[path], scanned) for path, scanned in finished)
            yield from finished
        elif not running:
            return


def scan(
    archive: Sequence[Path], output: Path, settings: DetectorSettings, pool: Pool = on_this_machine
) -> Iterator[tuple[Path, Scanned]]:
    """Scan the files that are not finished yet, and then write the table of all of them.

    Args:
        archive: Files, and folders to search.
        output: The table's path, which ends in .parquet or .jsonl.
        settings: The detector's settings.
        pool: Starts the workers. By default they are threads on this machine.

    Yields:
        Each file with its result as soon as it is finished, and each folder that cannot be listed
        with its error. The table is written only when the iteration reaches its end.

    Raises:
        InputError: The archive holds nothing to scan, or the output's path cannot be used.
        MachineError: The journal or the table cannot be written.
    """
    table = Table(output)
    unlisted: dict[Path, str] = {}
    files = list_files(archive, IMAGE_SUFFIXES | VIDEO_SUFFIXES, unlisted)
    yield from ((folder, Scanned([], error)) for folder, error in unlisted.items())
    journal = Journal(output, settings.fingerprint())
    stamps = journal.unfinished(files)
    if len(stamps) < len(files):
        log.info("%d of %d files were scanned before.", len(files) - len(stamps), len(files))
    if stamps:
        with pool(settings, len(stamps)) as workers:
            yield from track(_finish(stamps, workers, journal), "Scanning", len(stamps))
    table.write(journal.rows())
