import json
import os
import subprocess
import sys

import httpx


class Running:
    """`edgefas serve` in a process of its own, on a free loopback port."""

    def __init__(self, *arguments, token=None, upload_token=None):
        command = [sys.executable, "-m", "edgefas", "serve", "--port=0", "--json", "--backend=cpu"]
        tokens = {"EDGEFAS_TOKEN": token, "EDGEFAS_UPLOAD_TOKEN": upload_token}
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            env=os.environ | {name: value for name, value in tokens.items() if value},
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
