"""Times the Mahalanobis kernels against one whitening matrix product in numpy or in torch."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks.race import race, report
from edgefas import Gaussians
from edgefas._helpers.processor import describe_cpu

DIMENSION = 512
Floats = NDArray[np.float32]


def _problem(count: int, rows: int) -> tuple[Gaussians, Floats, Floats, Floats]:
    """Return random Gaussians and features, and the matrix and shift that the baselines use.

    The matrix is all the whitening factors side by side, and the shift is the whitened means.
    """
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(count, DIMENSION, 2 * DIMENSION))
    gaussians = Gaussians(rng.normal(size=(count, DIMENSION)), roots @ roots.swapaxes(1, 2))
    matrix = np.ascontiguousarray(gaussians.factors.reshape(-1, DIMENSION).T)
    shift = np.einsum("kij,kj->ki", gaussians.factors, gaussians.means).ravel()
    return gaussians, rng.normal(size=(rows, DIMENSION)).astype(np.float32), matrix, shift


def _numpy(features: Floats, matrix: Floats, shift: Floats) -> tuple[Floats, NDArray[np.intp]]:
    whitened = features @ matrix
    whitened -= shift
    whitened = whitened.reshape(len(features), -1, DIMENSION)
    distances = np.einsum("nkd,nkd->nk", whitened, whitened)
    return -distances.min(1), distances.argmin(1)


def on_cpu(seconds: float) -> None:
    """Print the kernel's time beside numpy's, for 3 Gaussians.

    Args:
        seconds: How long to time each number of rows.
    """
    print(describe_cpu())
    for rows in (1, 32, 1024):
        gaussians, features, matrix, shift = _problem(3, rows)
        rivals = {
            "edgefas": partial(gaussians.confidence, features),
            "numpy": partial(_numpy, features, matrix, shift),
        }
        np.testing.assert_allclose(rivals["edgefas"]()[0], rivals["numpy"]()[0], rtol=1e-3)
        report(f"N = {rows}, K = 3", race(rivals, seconds), "us")


def _race_on_gpu(count: int, rows: int, seconds: float, repeats: int) -> None:
    """Time each rival as one CUDA graph of many calls, which leaves out the cost of launching."""
    import torch

    gaussians, *arrays = _problem(count, rows)
    features, matrix, shift = (torch.from_numpy(array).cuda() for array in arrays)
    shift = -shift
    confidence, nearest = features.new_empty(rows), features.new_empty(rows, dtype=torch.int32)
    workspace = features.new_zeros(gaussians.on_device.workspace(rows), dtype=torch.uint8)

    def ours() -> None:
        outputs = confidence.data_ptr(), nearest.data_ptr(), 0, workspace.data_ptr()
        stream = torch.cuda.current_stream().cuda_stream
        gaussians.on_device.score(features.data_ptr(), False, rows, DIMENSION, *outputs, stream)

    def theirs() -> torch.Tensor:
        whitened = torch.addmm(shift, features, matrix).view(rows, count, DIMENSION)
        return -whitened.square().sum(2).min(1).values

    def replayed(step: Callable[[], object], precision: str = "highest") -> Callable[[], None]:
        torch.set_float32_matmul_precision(precision)  # The graph keeps the kernel that is chosen.
        step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(repeats):
                step()
        torch.set_float32_matmul_precision("highest")

        def call() -> None:
            graph.replay()
            torch.cuda.synchronize()

        return call

    rivals = {
        "edgefas": replayed(ours),
        "torch FP32": replayed(theirs),
        "torch TF32": replayed(theirs, "high"),
    }
    times = race(rivals, seconds, rounds=3, at_least=2, warm_ups=1)
    torch.testing.assert_close(confidence, theirs(), rtol=1e-3, atol=0)
    report(f"N = {rows}, K = {count}", {name: ms / repeats for name, ms in times.items()}, "us")


def on_gpu(seconds: float, max_rows: int) -> None:
    """Print the kernel's time beside torch's, for 3 and 16 Gaussians.

    Args:
        seconds: How long to time each case.
        max_rows: Cases with more rows are skipped.
    """
    for count in (3, 16):
        for rows, repeats in ((1, 100), (32, 100), (1024, 40), (65_536, 2)):
            if rows <= max_rows:
                _race_on_gpu(count, rows, seconds, repeats)


def main(
    gpu: Annotated[bool, typer.Option("--gpu", help="Time the CUDA kernel against torch.")] = False,
    seconds: float = 2,
    max_rows: Annotated[int, typer.Option(help="Lower it for a GPU with little memory.")] = 65_536,
) -> None:
    """Time the Mahalanobis kernel on the CPU, or on the GPU."""
    if gpu:
        on_gpu(seconds, max_rows)
    else:
        on_cpu(seconds)


if __name__ == "__main__":
    typer.run(main)
