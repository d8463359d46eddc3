import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from edgefas import Gaussians, InputError, ModelError, _cpu
from edgefas.gpu.arrays import DeviceView
from tests import emulator

LOWEST = np.finfo(np.float32).min
SIZES = [
    (1, 1, 1),
    (1, 3, 512),
    (7, 5, 33),
    (64, 2, 64),
    (65, 3, 65),
    (131, 16, 130),
    (1027, 2, 97),
]


def problem(n, k, d, condition=1e4, seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    means = rng.normal(3, 1, (k, d)).astype(np.float32)
    turns = np.linalg.qr(rng.normal(size=(k, d, d)))[0]
    spreads = turns * np.geomspace(1, condition**-0.5, d)
    member = rng.integers(k, size=n)
    # Features that really come from a Gaussian are the hard case: most of their digits cancel.
    features = means[member] + np.einsum("nij,nj->ni", spreads[member], rng.normal(size=(n, d)))
    return means, spreads @ spreads.swapaxes(1, 2), features.astype(dtype)


def reference(means, covariances, features):
    columns = [
        cdist(features.astype(np.float64), mean[None], "mahalanobis", VI=np.linalg.inv(covariance))
        for mean, covariance in zip(means, covariances, strict=True)
    ]
    return np.hstack(columns) ** 2


def assert_matches(expected, confidence, nearest, distances):
    np.testing.assert_allclose(distances, expected, rtol=1e-4)
    np.testing.assert_allclose(confidence, -expected.min(1), rtol=1e-4)
    np.testing.assert_array_equal(nearest, expected.argmin(1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("size", SIZES)
def test_every_cpu_kernel_matches_scipy(size, dtype):
    means, covariances, features = problem(*size, dtype=dtype)
    gaussians, expected = Gaussians(means, covariances), reference(means, covariances, features)
    assert_matches(expected, *gaussians.confidence(features), gaussians.distances(features))
    for width in _cpu.vector_widths():
        kernel = _cpu.Mahalanobis(gaussians.means, gaussians.factors, 3)
        assert_matches(expected, *kernel.score(features, True, width))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("size", SIZES)
def test_cuda_kernel_matches_scipy(gpu, size, dtype):
    means, covariances, features = problem(*size, dtype=dtype)
    gaussians, rows = Gaussians(means, covariances), DeviceView.from_host(features)
    results = (*gaussians.confidence(rows), gaussians.distances(rows))
    assert_matches(reference(means, covariances, features), *(r.to_host() for r in results))


@given(st.integers(1, 60), st.integers(1, 6), st.integers(1, 100), st.integers(0, 99))
def test_any_size_matches_scipy(n, k, d, seed):
    means, covariances, features = problem(n, k, d, seed=seed)
    distances = Gaussians(means, covariances).distances(features)
    np.testing.assert_allclose(distances, reference(means, covariances, features), rtol=1e-4)


def test_threads_do_not_change_the_result():
    means, covariances, features = problem(500, 3, 256)
    gaussians = Gaussians(means, covariances)
    one, many = (
        _cpu.Mahalanobis(gaussians.means, gaussians.factors, t).score(features, True, 0)
        for t in (1, 5)
    )
    np.testing.assert_array_equal(one[2], many[2])


def test_every_half_precision_number_is_read_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[:, None]
    gaussians = Gaussians([[0.0]], [[[1.0]]])
    np.testing.assert_array_equal(
        gaussians.distances(halves), gaussians.distances(halves.astype(np.float32))
    )
    assert gaussians.distances(np.float16([[60000]]))[0, 0] == pytest.approx(3.6e9)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf, 1e30])
def test_a_bad_feature_gets_the_lowest_confidence_and_spares_its_neighbours(gpu, poison):
    means, covariances, features = problem(9, 3, 70)
    gaussians, expected = Gaussians(means, covariances), reference(means, covariances, features)
    features[4, -1] = poison
    on_device = [part.to_host() for part in gaussians.confidence(DeviceView.from_host(features))]
    for confidence, nearest in (gaussians.confidence(features), on_device):
        assert (confidence[4], nearest[4]) == (LOWEST, -1)
        np.testing.assert_allclose(np.delete(confidence, 4), -np.delete(expected.min(1), 4), 1e-4)


def test_no_rows(gpu):
    means, covariances, features = problem(0, 2, 5)
    gaussians = Gaussians(means, covariances)
    for rows in (features, DeviceView.from_host(features)):
        assert [part.shape for part in gaussians.confidence(rows)] == [(0,), (0,)]
        assert gaussians.distances(rows).shape == (0, 2)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(float),
        lambda x: x.repeat(2, 1)[:, ::2],
    ],
)
def test_any_host_layout(change):
    means, covariances, features = problem(5, 2, 9)
    gaussians = Gaussians(means, covariances)
    np.testing.assert_array_equal(
        gaussians.distances(change(features)), gaussians.distances(features)
    )


@pytest.mark.parametrize(
    ("means", "covariances", "message"),
    [
        ([[0, 0]], [[[1, 2], [2, 1]]], "Covariance 0 is not positive definite"),
        ([[0, 0], [0, 0]], [np.eye(2), [[0.1, 0.3], [0.3, 0.9]]], "Covariance 1 is not positive"),
        ([[0, 0]], np.zeros((1, 2, 2)), "not positive definite"),
        ([[0, 0]], [[[1, 0.5], [0, 1]]], "not symmetric"),
        ([[0, np.nan]], [np.eye(2)], "NaN"),
        ([[0, 0]], [np.eye(3)], r"\(K, D, D\)"),
        (np.zeros((0, 2)), np.zeros((0, 2, 2)), "at least 1"),
        ("means", None, "numbers"),
    ],
)
def test_bad_gaussians(means, covariances, message):
    with pytest.raises(ModelError, match=message):
        Gaussians(means, covariances)


@pytest.mark.parametrize(
    "features",
    [np.zeros(2), np.zeros((1, 3)), None, "ab", [[1, 2], [3]], np.zeros((1, 2), complex)],
)
def test_bad_features(features):
    with pytest.raises(InputError, match="Features must"):
        Gaussians([[0, 0]], [np.eye(2)]).confidence(features)


def test_other_python_threads_run_meanwhile():
    kernel = _cpu.Mahalanobis(np.zeros((8, 512)), np.ones((8, 512, 512)), 1)
    features, inside = np.ones((8000, 512), np.float32), []

    def work():
        inside.append(time.perf_counter())
        kernel.score(features, False, 4)
        inside.append(time.perf_counter())

    worker, ticks = threading.Thread(target=work), []
    worker.start()
    while worker.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(0.001)
    start, end = np.quantile(inside, [0.25, 0.75])
    assert any(start < tick < end for tick in ticks)


def test_a_callers_stream_and_outputs(gpu):
    means, covariances, features = problem(6, 3, 40)
    gaussians, stream = Gaussians(means, covariances), gpu.Stream()
    wide = DeviceView.from_host(np.hstack([features, np.full_like(features, np.nan)]))
    rows = DeviceView(wide.address, features.shape, wide.strides, wide.dtype, None, wide)
    outputs = [DeviceView.empty(*o) for o in (((6,), "f4"), ((6,), "i4"), ((6, 3), "f4"))]
    gaussians.confidence_into(rows, *outputs, stream=stream.address)
    confidence, _ = gaussians.confidence(rows, stream=stream.address)
    assert confidence.__cuda_array_interface__["stream"] == stream.address
    expected = reference(means, covariances, features)
    np.testing.assert_allclose(confidence.to_host(), -expected.min(1), rtol=1e-4)
    assert_matches(expected, *(output.to_host() for output in outputs))

    with pytest.raises(InputError, match="int32"):
        gaussians.confidence_into(rows, outputs[0], outputs[0])
    with pytest.raises(InputError, match="float32 or float16"):
        gaussians.confidence(DeviceView.from_host(features.astype(np.float64)))


@pytest.mark.parametrize("rows", [1, 7, 70, 1030])
def test_cuda_kernel_takes_both_views_and_leaves_its_workspace_clear(gpu, rows):
    views = [problem(rows, 2, 70, seed=seed) for seed in (1, 2)]
    fitted = [Gaussians(means, covariances) for means, covariances, _ in views]
    kernel = gpu.Mahalanobis(
        np.vstack([each.means for each in fitted]), np.vstack([each.factors for each in fitted]), 2
    )
    features = DeviceView.from_host(np.vstack([view[2] for view in views]))
    workspace = DeviceView.from_host(np.zeros(kernel.workspace(rows), np.uint8))
    outputs = [
        DeviceView.empty(*o)
        for o in (((2 * rows,), "f4"), ((2 * rows,), "i4"), ((2 * rows, 2), "f4"))
    ]
    addresses = [part.address for part in (*outputs, workspace)]
    kernel.score(features.address, False, rows, 70, *addresses, 1)
    expected = np.vstack([reference(*view) for view in views])
    assert_matches(expected, *(output.to_host() for output in outputs))
    assert not workspace.to_host().any()


def test_one_stream_scores_any_number_of_rows_in_turn(gpu):
    means, covariances, features = problem(200, 2, 70)
    gaussians, expected = Gaussians(means, covariances), reference(means, covariances, features)
    for rows in (3, 200, 60, 1, 65):
        distances = gaussians.distances(DeviceView.from_host(features[:rows]))
        np.testing.assert_allclose(distances.to_host(), expected[:rows], rtol=1e-4)


def test_a_callers_graph_can_capture_it(gpu):
    means, covariances, features = problem(6, 3, 40)
    gaussians, stream, rows = (
        Gaussians(means, covariances),
        gpu.Stream(),
        DeviceView.from_host(features),
    )
    outputs = [DeviceView.empty((6,), kind) for kind in ("f4", "i4")]
    assert gaussians.on_device
    graph = gpu.Graph(
        stream.address, lambda: gaussians.confidence_into(rows, *outputs, stream=stream.address)
    )
    for _ in range(2):
        graph.launch(stream.address)
    gpu.synchronize(stream.address)
    expected = -reference(means, covariances, features).min(1)
    np.testing.assert_allclose(outputs[0].to_host(), expected, rtol=1e-4)


def test_a_call_is_one_launch_and_never_waits_for_memory(_emulated_extension, monkeypatch):
    emulator.install(monkeypatch, gpu := _emulated_extension)
    means, covariances, features = problem(6, 3, 40)
    gaussians, rows, own = (
        Gaussians(means, covariances),
        DeviceView.from_host(features),
        gpu.Stream(),
    )
    stream = SimpleNamespace(handle=own.address, own=own)
    outputs = gaussians.confidence(rows, stream=stream)
    with emulator.counting(gpu) as calls:
        gaussians.confidence_into(rows, *outputs, stream=stream)
    assert calls == {"launch": 1}
    with emulator.counting(gpu) as calls:
        gaussians.confidence(rows, stream=stream)
    assert calls == {"launch": 1, "malloc_async": 2}
    gpu.synchronize_device()


@pytest.mark.gpu
def test_torch_tensors_in_and_out(real_gpu):
    torch = pytest.importorskip("torch")
    means, covariances, features = problem(3000, 3, 512)
    gaussians, stream = Gaussians(means, covariances), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        confidence, _ = gaussians.confidence(torch.from_numpy(features).cuda(), stream=stream)
        result = torch.as_tensor(confidence, device="cuda").cpu()
    np.testing.assert_allclose(result, gaussians.confidence(features)[0], rtol=1e-4)


def test_one_row_gets_the_same_bits_in_both_directions_of_reading():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(3, 100, 200))
    gaussians = Gaussians(rng.normal(size=(3, 100)), roots @ roots.swapaxes(1, 2))
    rows = rng.normal(size=(2, 100)).astype(np.float32)
    first, second = (gaussians.distances(rows[:1]) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, gaussians.distances(rows)[:1], rtol=1e-5)
