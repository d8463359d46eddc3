import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edgefas import InputError, ModelError
from edgefas.backends.session import Session
from edgefas.graphs.networks import LOCATOR_OUTPUTS, Network
from edgefas.pipeline.boxes import overlaps
from edgefas.pipeline.locator import BUILT_IN, Locator
from edgefas.training.checkpoint import Checkpoint
from edgefas.training.export import trace
from edgefas.training.locator.distillation import TeacherFeatures
from edgefas.training.locator.labels import Labeller
from edgefas.training.locator.mosaics import Mosaics, warp
from edgefas.training.locator.network import LocatorNetwork
from edgefas.training.locator.restore import restore_network
from edgefas.training.locator.sampling import Region, Regions
from edgefas.training.locator.scene import Scene
from edgefas.training.locator.targets import cell_targets
from edgefas.training.locator.trainer import train_locator
from edgefas.training.muon import Muon, orthogonalise
from edgefas.training.pixels import normalise

TEACHER = "models/yunet_n_dynamic.onnx"


@given(st.floats(-3, 3), st.floats(0.3, 1.5), st.floats(0.3, 1.5), st.booleans())
def test_a_warp_moves_the_labels_with_the_pixels(angle, scale_x, scale_y, mirror):
    image = np.zeros((200, 200, 3), np.uint8)
    cv2.ellipse(image, ((99.5, 99.5), (60, 90), 0), (255, 0, 0), -1)
    cv2.circle(image, (85, 85), 8, (255, 255, 0), -1)
    points = np.array([[(85, 85), (115, 85), (100, 100), (90, 120), (110, 120)]])
    scene = Scene(image, np.array([[70, 55, 60, 90]]), points, np.array([True]))
    turn = cv2.getRotationMatrix2D((0, 0), np.degrees(angle), 1)[:, :2]
    linear = np.diag([-scale_x if mirror else scale_x, scale_y]) @ turn

    result = warp(scene, linear, 80 - linear @ (100, 100), (160, 160))
    drawn = cv2.boundingRect(np.uint8(result.image[..., 0] > 127))
    assert result.boxes[0] == pytest.approx(drawn, abs=3)
    x, y = result.landmarks[0, int(mirror)].astype(int)  # a mirror swaps the eyes
    assert result.image[y, x, 1] > 127


def test_regions_are_drawn_by_weight_and_never_much_enlarged():
    sizes, rng = (20, 200, 100), np.random.default_rng(0)
    regions = Regions([Region(None, np.array([0, 0, s, s])) for s in sizes], [4, 1, 3])
    for wanted, shares in ((30, (0.5, 0.125, 0.375)), (150, (0, 0.25, 0.75)), (900, (0, 1, 0))):
        drawn = [regions.draw(rng, wanted).box[2] for _ in range(1000)]
        assert [drawn.count(size) / 1000 for size in sizes] == pytest.approx(shares, abs=0.05)


def test_labels_match_opencvs_yunet_and_make_seeded_mosaics(shared, portrait):
    scene = Labeller(Locator.load(shared / TEACHER)).label(portrait)
    reference = cv2.FaceDetectorYN.create(str(shared / TEACHER), "", portrait.shape[1::-1], 0.7)
    (face,) = reference.detect(portrait)[1]
    assert overlaps(scene.boxes[scene.sure], face[None, :4]) > 0.9
    np.testing.assert_allclose(scene.landmarks[scene.sure].ravel(), face[4:14], atol=4)

    mosaics = Mosaics([scene], [1], Locator.load())
    drawn = [mosaics(np.random.default_rng(seed)) for seed in range(40)]
    np.testing.assert_array_equal(mosaics(np.random.default_rng(7))[0], drawn[7][0])
    assert sum((cell_targets(clean)[0] == 1).any() for _, clean in drawn) > 30


@pytest.mark.parametrize("name", [TEACHER, "models/face_detection_yunet_2023mar.onnx"])
def test_the_teachers_features_are_read_at_the_face(shared, portrait, name):
    teacher, image = Locator.load(shared / name), portrait[:320, :320].copy()
    cells, features = TeacherFeatures(teacher)(image, np.random.default_rng(0))
    assert features.shape == (len(cells), 64) and features.min() == 0 < features.max()
    objectness = Session(teacher.network, "fp32")(image[None])[3:6]
    chosen = [
        np.isin(np.flatnonzero(level > 0.5), part)
        for level, part in zip(objectness, np.split(cells, [96, 160]), strict=True)
    ]
    assert np.concatenate(chosen).mean() > 0.7


@pytest.mark.parametrize("training", [False, True])
def test_a_restored_network_gives_the_files_outputs(portrait, training):
    locator, network = Locator.load(), LocatorNetwork()
    pixels = np.array([portrait, portrait[::-1]])
    restore_network(network, locator, torch.from_numpy(pixels))
    with torch.no_grad():
        outputs = network.train(training)(normalise(torch.from_numpy(pixels)))
    for found, expected in zip(outputs, Session(locator.network, "fp32")(pixels), strict=True):
        np.testing.assert_allclose(found, expected, atol=0.05 if training else 1e-3)


def test_a_network_with_untrained_blocks_survives_export_and_restoring(portrait):
    torch.manual_seed(0)
    original, restored = LocatorNetwork(), LocatorNetwork()
    graph = trace(original, None, LOCATOR_OUTPUTS).SerializeToString()
    pixels = torch.from_numpy(portrait[None, :128, :160].copy())
    restore_network(restored, Locator(Network(graph, LOCATOR_OUTPUTS), threshold=0), pixels)
    with torch.no_grad():
        found, expected = (network(normalise(pixels)) for network in (restored, original))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-5)


def test_wrong_starts_and_teachers_are_refused(shared, tmp_path, portrait):
    cv2.imwrite(str(tmp_path / "a.png"), portrait)
    other, output = tmp_path / "other.safetensors", tmp_path / "out.onnx"
    Checkpoint("", 1, {"weight": torch.zeros(1)}, {}).save(other)
    for teacher, start, error, message in (
        (BUILT_IN, None, ModelError, "not a YuNet"),
        (shared / TEACHER, other, InputError, "not a locator's checkpoint"),
        (shared / TEACHER, shared / TEACHER, InputError, "can only start from"),
        (shared / TEACHER, output, InputError, "Choose another output"),
    ):
        with pytest.raises(error, match=message):
            train_locator(tmp_path, [], teacher, output, 1, start)


def test_orthogonalising_approaches_the_polar_factor():
    matrix = torch.randn(32, 288, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrix) - left @ right, 2) < 0.35


def test_muon_moves_filters_as_torchs_own_moves_matrices():
    torch.manual_seed(0)
    filters, bias = torch.zeros(8, 4, 3, 3), torch.zeros(8)
    matrix, other_bias = torch.zeros(8, 36), torch.zeros(8)
    settings = {"lr": 0.1, "weight_decay": 0.5}
    ours = Muon([filters, bias], **settings)
    references = (
        torch.optim.Muon([matrix], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([other_bias], **settings),
    )
    for _ in range(4):
        matrix.grad, other_bias.grad = torch.randn(8, 36), torch.randn(8)
        filters.grad, bias.grad = matrix.grad.view_as(filters).clone(), other_bias.grad.clone()
        for optimizer in (ours, *references):
            optimizer.step()
        ours.load_state_dict(ours.state_dict())
    torch.testing.assert_close(bias, other_bias)
    assert (filters.flatten(1) - matrix).norm() < 0.05 * matrix.norm()  # torch's uses bfloat16
