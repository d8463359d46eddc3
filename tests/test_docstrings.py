"""Runs the `Example:` section of every docstring in the package."""

import ast
import doctest
import importlib
import inspect
import re
import shutil
import textwrap
from pathlib import Path

import pytest

import edgefas
from edgefas.bundle import STARTER
from edgefas.diagnostics.scenes import demo_portrait
from tests.toy_stages import TOY

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
SECTION = re.compile(r"^Example:\n((?:    .*\n|\n)+)", re.M)
NEEDS_GPU = re.compile(r"DeviceView|pinned_empty")


def examples():
    for path in sorted((ROOT / "edgefas").rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                for code in SECTION.findall(f"{ast.get_docstring(node)}\n"):
                    name = f"{module}:{getattr(node, 'name', '')}"
                    yield pytest.param(module, textwrap.dedent(code), id=name)


@pytest.mark.parametrize("name", [*edgefas.__all__, *edgefas._LAZY])
def test_each_public_name_has_an_example(name):
    assert SECTION.search(f"{inspect.cleandoc(getattr(edgefas, name).__doc__)}\n")


@pytest.mark.parametrize(("module", "code"), list(examples()))
def test_an_example_runs(module, code, request, tmp_path, monkeypatch):
    """An example may use `edgefas`, its own module's names, and the files that are made here."""
    assert "://" not in code, "An example must run without a camera or a network."
    monkeypatch.chdir(tmp_path)
    for name in ("photo.jpg", "door.jpg"):
        shutil.copy(demo_portrait(), name)
    shutil.copy(STARTER, "door.edgefas")
    for name in re.findall(r"\w+\.mp4", code):
        shutil.copy(request.getfixturevalue("clip"), name)
    if "footage" in code:
        # Exporting or calibrating the real starter would take minutes.
        monkeypatch.setattr("edgefas.bundle.STARTER", TOY)
        monkeypatch.setattr("edgefas.exporter.STARTER", TOY)
        shutil.copy(TOY, "door.edgefas")
        if "export(" in code:
            Path("door.edgefas").unlink()
        Path("footage").mkdir()
        for number, path in enumerate(sorted(request.getfixturevalue("site").glob("live/*/1.jpg"))):
            shutil.copy(path, f"footage/{number}.jpg")
    if NEEDS_GPU.search(code):
        request.getfixturevalue("emulate")()
    if code.startswith(">>>"):
        code = doctest.script_from_examples(code)
    exec(code, {**vars(importlib.import_module(module)), "edgefas": edgefas})
