"""This machine's CPU."""

import os
import platform
import re
from pathlib import Path

from edgefas import _cpu


def available_cores() -> int:
    """Those that this process may run on, which in a container can be fewer than there are."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def worker_count() -> int:
    """Threads that each judge a picture of their own. More would only queue for Python's lock."""
    return min(available_cores(), 8)


def describe_cpu() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    bits = 32 * _cpu.vector_widths()[-1]
    name = named[1] if named else platform.machine()
    return f"{name}, {available_cores()} cores, {bits}-bit vectors"
