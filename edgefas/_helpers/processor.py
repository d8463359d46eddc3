"""Describes this machine's CPU, and chooses how many threads to use on it."""

import os
import platform
import re
from pathlib import Path

from edgefas import _cpu


def available_cores() -> int:
    """Count the cores that this process may run on. A container can have fewer than its host."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def worker_count() -> int:
    """Choose how many threads judge pictures at once. More than 8 would only wait for the GIL."""
    return min(available_cores(), 8)


def describe_cpu() -> str:
    """Return one line with the CPU's model, its usable cores and its vector width."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    bits = 32 * _cpu.vector_widths()[-1]
    name = named[1] if named else platform.machine()
    return f"{name}, {available_cores()} cores, {bits}-bit vectors"
