"""Imports run one way, and an install brings only what it should."""

import ast
import re
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1] / "edgefas"
# Each may import those before it, and the plain modules at the top of the package.
LAYERS = "gpu graphs backends detector settings data reports calibration evaluation"
LAYERS = [
    *LAYERS.split(),
    "training",
    "exporting",
    "video",
    "scanning",
    "server",
    "cluster",
    "tools",
]
OWNERS = {"torch": "training", "timm": "training", "ray": "cluster", "fastapi": "server"}


def imports():
    for path in ROOT.rglob("*.py"):
        part = path.relative_to(ROOT).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, f"{prefix}{name.name}.".split(".")) for name in node.names)


def test_no_layer_imports_a_later_one():
    rank = {name: place for place, name in enumerate(LAYERS)} | {"locator": 1, "networks": 1}
    rank |= dict.fromkeys(("__init__", "bench", "diagnosis"), LAYERS.index("data"))
    upward = {
        (part, name[1])
        for part, name in imports()
        if name[0] == "edgefas" and name[1] in LAYERS and rank[name[1]] > rank.get(part, 0)
    }
    assert upward == set()


def test_each_heavy_library_has_one_importer():
    assert {(name[0], part) for part, name in imports() if name[0] in OWNERS} == set(OWNERS.items())


def test_a_jetson_keeps_jetpacks_opencv_and_tensorrt():
    def installed(release):
        machine = {"platform_release": release, "extra": ""}
        wanted = map(Requirement, metadata.requires("edgefas"))
        return " ".join(r.name for r in wanted if not r.marker or r.marker.evaluate(machine))

    assert "opencv" in installed("6.8.0-generic")
    assert not re.search("opencv|tensorrt", installed("5.15.148-tegra"))
