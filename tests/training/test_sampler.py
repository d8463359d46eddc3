from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefas import _cpu
from edgefas.augmentation.patches import Patch
from edgefas.data.faces import LocatedFace
from edgefas.data.samples import Sample
from edgefas.diagnostics.scenes import demo_portrait
from edgefas.pipeline.boxes import LANDMARKS, faces_from_boxes
from edgefas.training.locator.scene import Scene
from edgefas.training.locator.targets import cell_targets
from edgefas.training.recipe import load_recipe
from edgefas.training.sampler import Sampler


def sampler_of(*boxes):
    faces = [
        LocatedFace(Sample(demo_portrait(), label, "a"), faces_from_boxes([box])[0], 2)
        for box in boxes
        for label in ("live", "mask")
    ]
    return Sampler(faces, load_recipe("starter", ["views.size=64"]))


def test_draws_are_seeded_and_balanced():
    sampler = sampler_of((180, 62, 90, 112))
    draws = [sampler(np.random.default_rng(seed)) for seed in range(400)]
    np.testing.assert_array_equal(sampler(np.random.default_rng(7))[0], draws[7][0])
    assert all((draw.gaussian == 0) == draw.live for draw in draws)
    shares = Counter((draw.view, draw.live) for draw in draws)
    assert len(shares) == 4 and min(shares.values()) > 60
    assert sampler.classes.names == ("live", "mask", "print", "replay")


def test_dark_faces_are_drawn_more_often_but_their_source_is_not(tmp_path):
    for level in (60, 130):
        cv2.imwrite(tmp_path / f"{level}.png", np.full((40, 40, 3), level, np.uint8))
    (row,) = faces_from_boxes([(10, 10, 20, 20)])
    faces = [
        LocatedFace(Sample(tmp_path / f"{level}.png", label, "x", source), row, 2)
        for label in ("live", "mask")
        for source, level in [("a", 130), ("a", 60), ("b", 130), ("b", 130)]
    ]
    sampler = Sampler(faces, load_recipe("starter", ["views.size=32", "augment.camera=false"]))
    drawn = Counter(sampler(np.random.default_rng(seed)).face % 4 for seed in range(400))
    assert drawn[1] > 2 * drawn[0]
    assert drawn[0] + drawn[1] == pytest.approx(200, abs=30)


def test_odd_boxes_survive_every_augmentation():
    sampler = sampler_of((0, 0, 512, 512), (-20, 480, 60, 40), (200, 200, 3, 4), (5, 5, 400, 9))
    assert {sampler(np.random.default_rng(seed))[0].shape for seed in range(600)} == {(64, 64, 3)}


@given(st.floats(-40, 40), st.floats(20, 99), st.floats(0.2, 2))
def test_landmarks_follow_the_picture(degrees, size, margin):
    image, face = np.zeros((200, 300, 3), np.uint8), faces_from_boxes([(90, 60, 60, 80)])[0]
    image[86:94, 101:109] = 255  # the right eye, which a mirror makes the left
    face[LANDMARKS] = [105, 90] + [120, 100] * 4
    patch = Patch(image, face).around(margin).at_most(size).turned(degrees).mirrored()
    x, y = patch.face[LANDMARKS][2:4].astype(int)
    assert patch.image[y, x, 0] > 128


@given(st.floats(12, 300), st.floats(0.2, 0.8), st.floats(0.2, 0.8))
def test_the_decoder_reads_back_the_locators_targets(size, x, y):
    box = np.array([[320 * x - size * 0.4, 320 * y - size / 2, size * 0.8, size]])
    points = box[0, :2] + np.arange(10).reshape(1, 5, 2)
    image = np.zeros((320, 320, 3), np.uint8)
    role, target = cell_targets(Scene(image, box, points, np.array([True])))
    columns = [role == 1, role == 1, target[:, :4], target[:, 4:]]
    outputs = [part for column in columns for part in np.split(column, [1600, 2000])]
    (face,) = _cpu.find_faces(image, 0, [(0, 320, 320)], 320, 320, outputs, 0.5, 9)
    assert face[:14] == pytest.approx([*box[0], *points.ravel()], abs=0.01)
