"""Adds `pytest --light`, which runs the quick tests that the `test-light` extra is enough for."""

import pytest

HEAVY_PACKAGES = {"onnxscript", "ray", "safetensors", "timm", "torch"}
LEFT_OUT_MARKERS = {"gpu", "heavy", "slow"}
LEFT_OUT_FIXTURES = {"browser", "page", "shared"}


def pytest_addoption(parser):
    parser.addoption(
        "--light",
        action="store_true",
        help="Leave out what is slow, or needs torch, Ray, TensorRT, a browser or the real data.",
    )


class LightModule(pytest.Module):
    """A test file that is skipped if it imports a heavy package that is not installed."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            missing = getattr(error.__cause__, "name", None)
            if missing in HEAVY_PACKAGES:
                pytest.skip(f"{self.nodeid} needs {missing}", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    if parent.config.getoption("light"):
        return LightModule.from_parent(parent, path=module_path)


def is_light(test):
    markers = {marker.name for marker in test.iter_markers()}
    return not (markers & LEFT_OUT_MARKERS or LEFT_OUT_FIXTURES.intersection(test.fixturenames))


def pytest_collection_modifyitems(config, items):
    if config.getoption("light"):
        config.hook.pytest_deselected(items=[test for test in items if not is_light(test)])
        items[:] = filter(is_light, items)
