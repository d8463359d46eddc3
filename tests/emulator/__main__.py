"""Run a module as if this machine had a GPU: python -m tests.emulator -m MODULE [ARGUMENT...]"""

import contextlib
import runpy
import sys
from types import SimpleNamespace

import pytest

from tests import emulator


def lend_torch_the_gpu(monkeypatch, extension):
    """Make torch's CUDA calls run at once on host tensors, which emulated kernels can read."""
    import torch

    stream = extension.Stream()

    @contextlib.contextmanager
    def capture(graph):
        yield
        extension.synchronize(stream.address)

    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    for name, stand_in in {
        "current_stream": lambda: SimpleNamespace(cuda_stream=stream.address),
        "synchronize": extension.synchronize_device,
        "CUDAGraph": lambda: SimpleNamespace(replay=lambda: None),
        "graph": capture,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)


def main(flag, module, *arguments):
    assert flag == "-m", __doc__
    folder, monkeypatch = emulator.HERE.parents[1] / "build" / "emulator", pytest.MonkeyPatch()
    folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.setenv("EDGEFAS_CACHE", str(folder / "cache"))
    extension = emulator.build_extension(folder)
    emulator.install(monkeypatch, extension)
    if module == "benchmarks.mahalanobis":
        lend_torch_the_gpu(monkeypatch, extension)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
