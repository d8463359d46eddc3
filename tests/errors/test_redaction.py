"""Tests that no typing mistake makes edgefas print a password."""

import logging
import string
import subprocess
import sys
import traceback
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.errors.redaction import redact
from edgefas.video.addresses import expand, public_name

SLIPS = [
    "rtsp://admin:S3cret@127.0.0.1:9/x",
    "rtsp:/admin:S3cret@127.0.0.1:9/x",
    "rtsp//admin:S3cret@127.0.0.1:9/x.jpg",
    "rtsp:\\\\admin:S3cret@127.0.0.1:9\\x",
    " rtsp://admin:S3cret/#? S3cret@127.0.0.1:9",
    "admin:S3cret@127.0.0.1:9/x",
    "admin:S3cret/S3cret@127.0.0.1:9",
    "rtsp:/admin:S3cret",
    "127.0.0.1:9/video.cgi?user=a&password=S3cret",
    "127.0.0.1/video.cgi?u=a&p=S3cret",
    "127.0.0.1/user=admin_password=S3cret_channel=1.sdp",
    "http:/127.0.0.1:9/hooks/S3cret",
]
COMMANDS = [
    *("{}", "predict {} --json", "predict a.jpg --model {}", "predict a.jpg --locator {}"),
    *("scan {} -o a.jsonl --json", "scan a.jpg -o {}", "calibrate {} -o a", "export {} -o a"),
    *("evaluate {}", "stream --config {}", "stream a.jpg --min-face-size {}", "doctor {}"),
    "doctor --json --model {}",
]


@pytest.fixture
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.jpg").touch()
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_an_address_in_the_wrong_place(cli, working_folder, command):
    for slip in SLIPS:
        done = cli(*(slip if word == "{}" else word for word in command.split()))
        assert done.status == 2 and "s3cret" not in (done.out + done.err).lower(), slip
    assert [path.name for path in working_folder.iterdir()] == ["a.jpg"]


@pytest.mark.parametrize("slip", SLIPS)
def test_a_mistyped_address_in_python(detector, caplog, slip):
    assert "S3cret" not in public_name(slip)
    for call in (detector.predict, edgefas.Detector):
        with pytest.raises(edgefas.Error) as raised:
            call(slip)
        assert "S3cret" not in "".join(traceback.format_exception(raised.value))
    logging.getLogger("edgefas.video.sources.reader").warning("Cannot open %r.", slip)
    assert "Cannot open" in caplog.text and "S3cret" not in caplog.text


@pytest.mark.parametrize("slip", SLIPS[1:])
def test_a_mistyped_camera(cli, slip):
    done = cli("stream", slip, "--json", "--backend=cpu")
    assert done.status == 2 and "S3cret" not in done.out + done.err


@pytest.mark.parametrize(
    "text",
    [
        "cameras: {door:rtsp://admin:S3cret@127.0.0.1:9/x}",
        "cameras: {door:rtsp://admin:S3cret,S3cret@127.0.0.1:9/x}",
        "cameras:\n  rtsp://admin:S3cret@127.0.0.1:9/x: door",
        "cameras:\n  door: rtsp://admin: S3cret@127.0.0.1:9/x",
        "cameras:\n  - rtsp://admin:S3cret@127.0.0.1:9/x",
        "model: rtsp://admin:S3cret@127.0.0.1:9/x\ncameras: {a: a.jpg}",
        "record: rtsp://admin:S3cret@127.0.0.1:9/x\ncameras: {a: a.jpg}",
        "mqtt: mqtt:/admin:S3cret@127.0.0.1:9\ncameras: {a: a.jpg}",
    ],
)
def test_a_slip_in_a_config(cli, working_folder, text):
    (working_folder / "site.yaml").write_text(text)
    done = cli("stream", "--config", "site.yaml")
    assert done.status == 2 and "S3cret" not in done.out + done.err


BUG = """
import sys, threading, warnings
from edgefas.tools.main import app, main

@app.command()
def bug(address: str):
    warnings.warn(address)
    (thread := threading.Thread(target=int, args=[address])).start()
    thread.join()
    float(address)

main()
"""


def test_warnings_and_tracebacks_are_filtered():
    done = subprocess.run([sys.executable, "-c", BUG, "bug", SLIPS[0]], capture_output=True)
    assert (done.returncode, done.stderr.count(b"rtsp://***@127.0.0.1:9/***")) == (1, 3)
    assert b"S3cret" not in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "Cannot read photos/a@2x.png: it is damaged.",
        "Wrote runs/2027-01-01T10:00:00/a.edgefas and C:\\data\\a.jpg.",
        "The console is at http://127.0.0.1:8000, and the API's page at http://127.0.0.1:8000/docs",
        "Fetch it from https://huggingface.co/opencv/face_detection_yunet and pass its path.",
        "Cannot use the settings: password: Extra inputs are not permitted",
        "Run: export EDGEFAS_TOKEN=$(openssl rand -hex 16)",
    ],
)
def test_ordinary_messages_are_left_alone(text):
    assert redact(text) == text


PASSWORDS = st.text(string.punctuation + " é1", max_size=6).map("S3c{}ret".format)


@given(PASSWORDS, st.sampled_from(["rtsp://", "rtsp:/", "HTTP//", "rtps://"]))
def test_any_password_is_hidden(password, scheme):
    address = f"{scheme}admin:{password}@door.local/a"
    shown = redact(f"Cannot open {address!r}.") + public_name(address)
    assert "S3c" not in shown and "ret" not in shown


@given(PASSWORDS.filter(lambda password: not {"%", "$", "@"} & set(password)))
def test_a_typed_password_reaches_the_right_host(password):
    parts = urlsplit(expand(f"rtsp://admin:{password}@door.local:554/a?b=c"))
    assert (unquote(parts.password), parts.hostname, parts.path) == (password, "door.local", "/a")


@pytest.mark.parametrize(
    ("typed", "used"),
    [
        ("rtsp://a:12#34@cam/x", "rtsp://a:12%2334@cam/x"),
        ("rtsp://a:p@ss#1@cam/x", "rtsp://a:p%40ss%231@cam/x"),
        ("rtsp://a:100%@cam/x", "rtsp://a:100%25@cam/x"),
        ("rtsp://a:p%40ss@cam/x", None),
        ("http://cam:80/v?user=a@b.example", None),
        ("https://hook.local:8443/to/a@b.example", None),
    ],
)
def test_only_the_login_is_escaped(typed, used):
    assert expand(typed) == (used or typed)


@pytest.mark.parametrize("typed", ["rtsp://a:12/34@cam/x", "rtsp://a:b/c@d/e@cam/x"])
def test_an_unclear_password_is_not_guessed(typed):
    with pytest.raises(edgefas.InputError, match=r"\$\{NAME\}"):
        expand(typed)
