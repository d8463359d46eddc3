"""Runs a command in namespaces of its own, where it has no network or a tiny disk.

As a script it is the first process in a new network namespace, which has no route out. It runs
the command, and then prints how many of its attempts the kernel had nowhere to send.
"""

import fcntl
import re
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def unshare(*flags):
    """The start of a command line. The test is skipped where namespaces are not allowed."""
    import pytest

    start = ["unshare", "--map-root-user", *flags]
    if not shutil.which("unshare") or subprocess.run([*start, "true"]).returncode:
        pytest.skip("this machine does not allow new namespaces")
    return start


def offline(*command):
    return [*unshare("--net"), sys.executable, "-I", __file__, *map(str, command)]


def lost_attempts():
    """Those with no route, and datagrams for nobody, such as those to a resolver on loopback."""
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    pairs = zip(rows[::2], rows[1::2], strict=True)
    counts = [f"{n} {c}" for names, values in pairs for n, c in zip(names, values, strict=True)]
    ipv6 = Path("/proc/net/snmp6")
    text = "\n".join([*counts, ipv6.read_text() if ipv6.exists() else ""])
    return sum(map(int, re.findall(r"(?:OutNoRoutes|NoPorts)\s+(\d+)", text)))


if __name__ == "__main__":
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    status = subprocess.run(sys.argv[1:], stdout=sys.stderr, timeout=240).returncode
    print(lost_attempts())
    sys.exit(status)
