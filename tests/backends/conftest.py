import pytest

from tests import emulator


@pytest.fixture
def emulate(_emulated_extension, monkeypatch, tmp_path):
    """Starts the emulator with an empty cache, and gives the stand-in for TensorRT."""
    monkeypatch.setenv("EDGEFAS_CACHE", str(tmp_path))
    yield lambda name="tensorrt_rtx": emulator.install(monkeypatch, _emulated_extension, name)
    _emulated_extension.synchronize_device()
