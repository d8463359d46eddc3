"""Imports run one way, and an install brings only what it should."""

import ast
import graphlib
import re
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
# Each part may import only the parts before it.
LAYERS = """
    errors _helpers results drawing gpu gaussians graphs pipeline bundle backends given_boxes
    alignment detector settings diagnostics video tracker verification review data augmentation
    reports fitting calibration evaluation exporting training exporter __init__ scanning server
    cluster tools __main__
""".split()  # noqa: SIM905
OWNERS = {"torch": "training", "timm": "training", "ray": "cluster", "fastapi": "server"}
MODULES = {
    ".".join(parts).removesuffix(".__init__"): path
    for folder, prefix in (("edgefas", ()), ("tools", ("edgefas",)))
    for path in (ROOT / folder).rglob("*.py")
    for parts in [(*prefix, *path.relative_to(ROOT).with_suffix("").parts)]
}


def imported_by(module):
    """Every module that this one imports, inside functions and for type checkers too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ".".join(filter(None, [node.level and module.rpartition(".")[0], node.module]))
            for name in node.names:
                inner = f"{base}.{name.name}"
                yield inner if inner in MODULES or name.name in ("_cpu", "_cuda") else base


def part_of(module):
    return [*module.split("."), "__init__"][1]


IMPORTS = {module: set(imported_by(module)) for module in MODULES}


def test_no_part_imports_a_later_one():
    upward = {
        (module, target)
        for module, targets in IMPORTS.items()
        for target in targets & MODULES.keys()
        if LAYERS.index(part_of(target)) > LAYERS.index(part_of(module))
    }
    assert upward == set()
    assert "edgefas.training.trainer" in IMPORTS["edgefas.tools.train"]


def test_no_modules_import_each_other_in_a_loop():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert set(order) >= set(MODULES)


def test_each_heavy_library_has_one_importer():
    found = {(t.partition(".")[0], part_of(m)) for m, targets in IMPORTS.items() for t in targets}
    assert {pair for pair in found if pair[0] in OWNERS} == set(OWNERS.items())


def test_the_architecture_page_places_every_part():
    page = (ROOT / "docs" / "architecture.md").read_text()
    parts = {part_of(module) for module in MODULES} - {"__init__", "__main__"}
    assert {part for part in parts if not re.search(rf"`{part}(/|\.py)`", page)} == set()


def test_a_jetson_keeps_jetpacks_opencv_and_tensorrt():
    def installed(release):
        machine = {"platform_release": release, "extra": ""}
        wanted = map(Requirement, metadata.requires("edgefas"))
        return " ".join(r.name for r in wanted if not r.marker or r.marker.evaluate(machine))

    assert "opencv" in installed("6.8.0-generic")
    assert not re.search("opencv|tensorrt", installed("5.15.148-tegra"))
