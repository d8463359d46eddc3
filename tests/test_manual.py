"""The manual's site, and the script that makes its pictures."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import edgefas

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
SPEED = """
| Frame | Faces | Ratio | edgefas, ms | Peer, ms |
|---|---|---|---|---|
| 480p | 1 | 2.0 | **4.5** (3 to 6) | 9 |
| 4K | 8 | 1.1 | 1,200.5 | 1,300 |
"""
ERRORS = """
| Camera | Live faces let in | Attacks let in |
|---|---|---|
| `cam_01` | 12 of 14 | |

| 14 test cameras | Attacks let in | Live faces let in |
|---|---|---|
| `strict` | 0.5% (2 of 400) | 90% |
| MiniFASNet | 15% | 80.5% |"""


@pytest.fixture(scope="module")
def figures():
    return runpy.run_path(str(DOCS / "pictures" / "figures.py"))


def lengths(axes):
    return [bar.get_width() for bar in axes.patches]


def test_the_charts_show_the_tables_numbers(figures):
    (speed,) = figures["speed_chart"](SPEED).axes
    assert lengths(speed) == [4.5, 1200.5, 9, 1300]
    assert [name.get_text() for name in speed.get_yticklabels()] == ["480p, 1 face", "4K, 8 faces"]
    assert list(map(lengths, figures["errors_chart"](ERRORS).axes)) == [[10, 19.5], [0.5, 15]]


@pytest.mark.parametrize(
    ("page", "message"), [(ERRORS, "No table"), (SPEED.replace("| 9 |", "| |"), "no number")]
)
def test_a_chart_refuses_a_missing_number(figures, page, message):
    with pytest.raises(ValueError, match=message):
        figures["speed_chart"](page)


def test_the_readme_shows_the_verdicts_that_the_starter_gives(figures):
    def verdicts(output):
        return [line.split()[:2] for line in output.splitlines()]

    (shown,) = figures["OUTPUT_BLOCK"].findall((ROOT / "README.md").read_text())
    _, printed = figures["judge_examples"]()
    assert verdicts(shown) == verdicts(printed), "Run docs/pictures/figures.py."


def test_the_reference_lists_each_public_name():
    listed = re.findall(r"^::: edgefas\.(\w+)$", (DOCS / "reference.md").read_text(), re.M)
    assert sorted(listed) == sorted([*edgefas.__all__, *edgefas._LAZY])


def test_the_site_builds_and_loads_nothing_from_other_hosts(tmp_path):
    pytest.importorskip("mkdocstrings")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    home, reference = ((tmp_path / name).read_text() for name in ("index.html", "reference.html"))
    assert 'src="pictures/verdicts.webp"' in home
    assert 'href="repository/examples/door.py.html"' in home
    assert "unlock_for" in (tmp_path / "repository/examples/door.py.html").read_text()
    assert re.search(r'id="edgefas\.Tracker\.update"', reference)
    assert re.search(r'<summary>Example</summary>\s*<div class="highlight">', reference)
    for page in tmp_path.rglob("*.html"):
        assert not re.findall(r'<(?!a )\w+ [^>]*(?:src|href)="(?:\w+:)?//', page.read_text()), page
