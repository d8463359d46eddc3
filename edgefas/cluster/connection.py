"""Joins a Ray cluster, and gives each of its workers a detector."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray

from edgefas.detector import Detector
from edgefas.errors import InputError, MachineError, ModelError
from edgefas.settings import DetectorPool, DetectorSettings

_pool = DetectorPool(threads=1)


@dataclass(frozen=True)
class Assignment:
    """Tells a worker which detector to load.

    No model crosses the network. Each worker reads its own copy, which must be the same.

    Attributes:
        settings: The detector's settings, with paths that hold on any node.
        fingerprint: Identifies the model and the settings as the command's own machine has them.
    """

    settings: DetectorSettings
    fingerprint: str

    @classmethod
    def of(cls, settings: DetectorSettings) -> "Assignment":
        """Make the assignment for a detector.

        Args:
            settings: Its settings on this machine.
        """
        return cls(settings.portable(), settings.fingerprint())


@cache
def worker_detector(assignment: Assignment) -> Detector:
    """Return one of this worker process's detectors. No network is loaded twice.

    Args:
        assignment: Which detector to load.

    Raises:
        ModelError: This node's model or locator is not the same as the command's.
    """
    if assignment.settings.fingerprint() != assignment.fingerprint:
        raise ModelError("A node has another model or locator. Put the same files on every node.")
    return _pool.get(assignment.settings)


@dataclass(frozen=True)
class Capacity:
    """What a cluster has for workers: its GPUs if they can be used, and otherwise its CPUs.

    Attributes:
        option: Ray's option that reserves one, "num_gpus" or "num_cpus".
        units: How many of them the cluster has.
    """

    option: str
    units: int

    def options(self, share: float) -> dict[str, Any]:
        """Return the options for `ray.remote` that place a worker.

        Args:
            share: How much of one GPU or CPU the worker reserves.
        """
        return {"num_cpus": 0, "scheduling_strategy": "SPREAD", self.option: share}


@contextmanager
def connected(address: str, settings: DetectorSettings) -> Iterator[Capacity]:
    """Join a running Ray cluster for the length of the block.

    Args:
        address: Its head's host and port, or "auto" for the cluster that this machine is in.
        settings: With the CPU back end, no GPU is reserved.

    Yields:
        How many workers it has room for.

    Raises:
        InputError: The address is malformed.
        MachineError: No cluster answers there.
    """
    # For "local" Ray would start a cluster, which listens on the network and calls outside hosts.
    if not re.fullmatch(r"auto|(ray://)?[\w.:\[\]-]+:\d{1,5}", address):
        raise InputError("--ray takes a running cluster's HOST:PORT, or auto.")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        fault = InputError if isinstance(error, ValueError) else MachineError
        raise fault(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        resources = ray.cluster_resources()
        on_gpus = settings.backend != "cpu" and resources.get("GPU")
        kind = "GPU" if on_gpus else "CPU"
        yield Capacity(f"num_{kind.lower()}s", max(int(resources.get(kind, 0)), 1))
    finally:
        ray.shutdown()
