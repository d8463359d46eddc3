import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from edgefas.bench.scenes import demo_portrait
from tests.video import rig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_in_the_readme_and_the_api_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_portrait(), "photo.jpg")
    for page in (ROOT / "README.md", ROOT / "docs" / "api.md"):
        for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
            exec(code, {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["live", "live"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(
            r"^#+ (.+)", (page.parent / target if target else page).read_text(), re.M
        )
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
