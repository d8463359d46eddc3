import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from edgefas.diagnostics.scenes import demo_portrait
from edgefas.review.store import ReviewStore
from edgefas.tools.main import app
from edgefas.video.config import load_site
from tests.review.test_reviews import add
from tests.training.test_trainer import toy
from tests.video import rig

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def test_the_python_in_the_readme_and_the_api_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_portrait(), "photo.jpg")
    for page in (ROOT / "README.md", ROOT / "docs" / "api.md"):
        for code in blocks(page, "python"):
            exec(code, {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["live", "live"]


@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("tutorial.md", r"Unlock for [01]\.\d\d s"),
        ("kiosk.md", r"Busque más luz\."),
        ("selfie.md", r"\{'live': True\}"),
    ],
)
def test_the_python_in_a_guide_runs(name, last_line, clip, portrait, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for video in ("door.mp4", "selfie.mp4"):
        Path(video).symlink_to(clip)
    rig.write_video("dark.mp4", (image // 10 for image in rig.swaying(portrait, 15)))
    (code,) = blocks(ROOT / "docs" / name, "python")
    exec(code, {})
    assert re.fullmatch(last_line, capsys.readouterr().out.splitlines()[-1])


@pytest.mark.parametrize("name", ["tutorial.md", "commissioning.md"])
def test_the_config_in_a_guide_loads(name, tmp_path):
    (config,) = blocks(ROOT / "docs" / name, "yaml")
    (path := tmp_path / "site.yaml").write_text(config)
    assert list(load_site(path, [], {}).cameras) == ["door"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text(errors="replace")  # A picture.
        headings = re.findall(r"^#+ (.+)", text, re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        ]


def test_the_door_example(tmp_path, portrait, monkeypatch, capsys):
    clip = rig.write_video(tmp_path / "door.mp4", rig.swaying(portrait, 45))
    monkeypatch.setattr(sys, "argv", ["door.py", str(clip)])
    runpy.run_path(str(ROOT / "examples" / "door.py"))
    seconds = [float(line.split()[2]) for line in capsys.readouterr().out.splitlines()]
    assert seconds and max(seconds) <= 1


def test_the_webcam_example(clip):
    pytest.importorskip("tkinter")
    if not shutil.which("xvfb-run"):
        pytest.skip("xvfb-run is not on PATH")
    command = ["xvfb-run", "--auto-servernum", sys.executable, ROOT / "examples/webcam.py", clip]
    assert subprocess.check_output(command, text=True) == "Showed 60 frames.\n"


@pytest.mark.gpu
def test_the_pycuda_example(real_gpu):
    pytest.importorskip("pycuda")
    command = [sys.executable, ROOT / "examples/pycuda_frames.py", demo_portrait()]
    assert subprocess.check_output(command, text=True).startswith("live")


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [shlex.split(line) for line in lines if line.startswith(("edgefas", "curl"))]


# These need a camera, a GPU, a cluster, or data or weights that are not ours, so only their
# options are checked here. Other tests run the same commands on stand-ins.
ELSEWHERE = re.compile(
    r"rtsp://|nvargus|--config|--engines|--gpu|--ray|=[A-Z]{3}|yunet|--recipe|TERMS|teacher"
)
SHORT = toy({"precision": "fp32"})


@pytest.fixture
def desk(tmp_path, monkeypatch, site, clip):
    """The files that the docs name."""
    monkeypatch.chdir(tmp_path)
    for name in ("photos", "recordings"):
        Path(name).mkdir()
    for name in ("photo.jpg", "door.jpg", "photos/a.jpg"):
        shutil.copy(site / "live/0/1.jpg", name)
    for name in ("door.mp4", "selfie.mp4", "recordings/a.mp4"):
        shutil.copy(clip, name)
    shutil.copytree(site, "site")
    Path("site/painted").rename("site/latex")
    shutil.copytree("site/live/0", "check/live")
    shutil.copytree("site/latex/0", "check/print")
    Path("footage").mkdir()
    for number, path in enumerate(site.glob("live/*/1.jpg")):
        shutil.copy(path, f"footage/{number}.jpg")
    rows = (f"{path},{path.parts[1]}" for path in Path("site").rglob("*.jpg"))
    Path("manifest.csv").write_text("\n".join(["path,label", *rows]))
    store, jpeg = ReviewStore.create(Path("reviews")), Path("photo.jpg").read_bytes()
    for _ in range(6):
        store.label(add(store, jpeg, box=(115, 82, 90, 112)), "live")


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_the_commands_run(page, desk, cli, serve):
    server = None
    for words in commands(page):
        if words[0] == "curl":
            asked = [word.replace("http://127.0.0.1:8000", server.url) for word in words]
            answer = json.loads(subprocess.check_output([*asked, "--noproxy", "*"]))
            (judged,) = answer.get("faces", [answer])  # /v1/verify gives one decision.
            assert judged["verdict"] == "live"
        elif ELSEWHERE.search(" ".join(words)):
            get_command(app).commands[words[1]].make_context(words[1], words[2:])
        elif words[1] == "serve":
            server = serve(*words[2:])
        elif words[1] == "stream":  # It takes over the signals of the process that runs it.
            assert "#1 live" in subprocess.check_output([sys.executable, "-m", *words], text=True)
        else:
            if checkpoint := next((word for word in words if word.endswith(".safetensors")), None):
                cli("train", "site", "-o", checkpoint.removesuffix(".safetensors"), *SHORT)
            done = cli(*words[1:], *(SHORT if words[1] == "train" else ()))
            assert done.status == 0, (words, done.err)
