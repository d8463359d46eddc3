import json
import os
import subprocess
import sys

import httpx
import pytest

from edgefas.bundle import Bundle


class Running:
    """`edgefas serve` in a process of its own, on a free loopback port."""

    def __init__(self, *arguments, token=None):
        command = [sys.executable, "-m", "edgefas", "serve", "--port=0", "--json", "--backend=cpu"]
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            env=os.environ | ({"EDGEFAS_TOKEN": token} if token else {}),
        )
        with self.process.stdout as lines:
            self.url = json.loads(lines.readline())["url"]
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        assert self.http.get("/ready").json() == {"ready": True}

    def status(self):
        return self.http.get("/v1/status").json()

    def stop(self):
        self.http.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def serve(stopping):
    return lambda *arguments, **settings: stopping(Running(*arguments, **settings))


@pytest.fixture(scope="module")
def plain():
    running = Running()
    yield running
    running.stop()


@pytest.fixture
def doubter(tmp_path):
    """A bundle that finds every face unfamiliar."""
    bundle, path = Bundle.load(), tmp_path / "doubter.edgefas"
    strict = [t.model_copy(update={"max_distance": 1}) for t in bundle.description.thresholds]
    bundle.changed(thresholds=strict).save(path)
    return path
