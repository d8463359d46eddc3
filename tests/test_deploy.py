"""The version is shown, and the containers' files keep their safe defaults."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

import edgefas
from edgefas.video.config import load_site

DEPLOY = Path(__file__).parents[1] / "deploy"


def test_the_command_shows_the_version(cli):
    done = cli("--version")
    assert (done.status, done.out) == (0, f"edgefas {edgefas.__version__}\n")


@pytest.mark.parametrize("image", ["cpu", "rtx", "jetson"])
def test_no_image_runs_as_root(image):
    last_stage = (DEPLOY / f"{image}.Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert re.findall(r"^USER (.+)", last_stage, re.M) == ["10001"]


def test_compose_publishes_on_loopback_and_has_no_default_secret():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    assert {port.split(":")[0] for each in services for port in each["ports"]} == {"127.0.0.1"}
    secrets = [pair for each in services for pair in each["environment"].items()]
    assert [value.startswith(f"${{{name}:?") for name, value in secrets] == [True] * 3


def test_the_site_of_compose_stores_no_video():
    site = load_site(DEPLOY / "site.yaml", (), {})
    assert site.mqtt and not site.record


@pytest.mark.parametrize("password", ["", "short", "long-enough-but-with:a-colon"])
def test_the_broker_refuses_a_poor_password(password):
    # With an empty PATH, no broker can start even if the check is broken.
    given = {"MQTT_PASSWORD": "a" * 16, "MQTT_READER_PASSWORD": password, "PATH": ""}
    done = subprocess.run(["/bin/sh", DEPLOY / "broker.sh"], env=given, capture_output=True)
    assert done.returncode == 2 and b"16 or more" in done.stderr
