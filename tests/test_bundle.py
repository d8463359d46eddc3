import contextlib
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefas import Detector, Gaussians, ModelError
from edgefas._helpers.files import atomic_write
from edgefas.bundle import STARTER, Bundle
from edgefas.fitting.known_attacks import passing_logits


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The starter's description around a few bytes, so that it loads quickly."""
    description = Bundle.load().changed(features=2, known_attacks=(1, 0), known_live=()).description
    count = len(description.gaussians)
    gaussians = Gaussians(np.arange(2 * count).reshape(count, 2), [[[2, 1], [1, 2]]] * count)
    path = tmp_path_factory.mktemp("bundle") / "small.edgefas"
    Bundle(
        description,
        b"network",
        (gaussians, gaussians),
        "card é",
        np.ones((4, 3)),
        (np.ones(3), np.ones(0)),
    ).save(path)
    return path


def rewritten(path, folder, changes=None, **members):
    with zipfile.ZipFile(path) as old:
        content = {name: old.read(name) for name in old.namelist()}
    content["bundle.json"] = json.dumps(json.loads(content["bundle.json"]) | (changes or {}))
    with zipfile.ZipFile(folder / "new.edgefas", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for name, data in (content | members).items():
            if data is not None:
                new.writestr(name, data)
    return folder / "new.edgefas"


def test_saving_what_was_loaded_gives_the_same_file(small, tmp_path):
    bundle = Bundle.load(small)
    assert (bundle.network, bundle.card) == (b"network", "card é")
    assert bundle.gaussians[1].distances([[1, 2]])[0, 0] == pytest.approx(2 / 3)
    bundle.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == small.read_bytes()


def test_remembered_live_faces_are_stored(small, tmp_path):
    bundle, faces = Bundle.load(small), (np.full((2, 1, 3), 5.0), np.full((1, 2, 3), 7.0))
    assert bundle.known_live == ()
    replace(bundle.changed(known_live=(2, 1)), known_live=faces).save(tmp_path / "with")
    loaded = Bundle.load(tmp_path / "with")
    assert [rows.tolist() for rows in loaded.known_live] == [rows.tolist() for rows in faces]
    assert list(map(len, loaded.known_attacks)) == [1, 0]


def test_the_shipped_models_are_small_and_say_what_they_are_for():
    assert sum(path.stat().st_size for path in STARTER.parent.iterdir()) <= 40_000_000
    assert "evaluation and research only" in Bundle.load().card


@pytest.mark.parametrize(
    ("changes", "members", "message"),
    [
        ({"format_version": 3, "novelty": 1}, {}, "format version 3.*Upgrade"),
        ({"features": 3}, {}, "damaged"),
        ({"thresholds": []}, {}, "thresholds"),
        ({"gates": {"max_noise": float("nan")}}, {}, "max_noise"),
        ({}, {"network.onnx": None}, "network.onnx"),
        ({}, {"bundle.json": "[" * 100_000}, "damaged"),
        ({}, {"bundle.json": " " * 2_000_000}, "limit"),
        ({}, {"factors.f32": bytes(128)}, "positive diagonal"),
    ],
)
def test_bad_content_names_the_cause(small, tmp_path, changes, members, message):
    with pytest.raises(ModelError, match=message):
        Bundle.load(rewritten(small, tmp_path, changes, **members))


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_harmless(small, place, flip, cut):
    data = bytearray(small.read_bytes())
    index = int(place * len(data))
    data[index] ^= flip
    damaged = small.with_name("damaged")
    damaged.write_bytes(data[:index] if cut else data)
    try:
        Bundle.load(damaged).save(damaged)
    except ModelError:
        return
    assert damaged.read_bytes() == small.read_bytes()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.data())
def test_any_value_in_the_description_is_refused_or_can_be_used(small, data):
    part = whole = json.loads(Bundle.load(small).description.model_dump_json())
    while True:
        key = data.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part))))
        is_leaf = not (isinstance(part[key], dict | list) and part[key])
        if is_leaf or not data.draw(st.integers(0, 3)):
            break
        part = part[key]
    part[key] = data.draw(JSON)
    with contextlib.suppress(ModelError):
        bundle = Bundle.load(rewritten(small, small.parent, whole))
        assert len(passing_logits(bundle, 1)) <= 1


def test_a_network_that_does_not_fit_is_refused(small, tmp_path, portrait):
    with pytest.raises(ModelError, match="not an ONNX model"):
        Detector(small, "cpu")
    mismatched = rewritten(small, tmp_path, **{"network.onnx": Bundle.load().network})
    with pytest.raises(ModelError, match="description says"):
        Detector(mismatched, "cpu").predict(portrait)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"old"]


def test_only_members_that_shrink_well_are_compressed(tmp_path):
    stage, size = Bundle.load().stages[-1], 3 << 20
    dense = np.random.default_rng(0).bytes(size)
    for network, method in ((dense, zipfile.ZIP_STORED), (bytes(size), zipfile.ZIP_DEFLATED)):
        replace(stage, network=network).save(path := tmp_path / "a.edgefas")
        with zipfile.ZipFile(path) as archive:
            assert archive.getinfo("network.onnx").compress_type == method
        assert Bundle.load(path).network == network
