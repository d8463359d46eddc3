"""No command writes over a model that is different, or that has learnt more."""

from dataclasses import replace

import pytest

from edgefas import InputError
from edgefas.bundle import Bundle
from edgefas.fitting.lineage import (
    ADDED,
    added_attacks,
    check_export_destination,
    check_training_destination,
    descends_from,
    starting_point,
    with_account,
)
from edgefas.pipeline.policy import GaussianName
from tests.toy_stages import TOY, two_stages

BASE = Bundle.load(TOY)
MODELS = {
    "base": BASE,
    "child": with_account(BASE, 10, ["For the door."]),
    "sibling": with_account(BASE, 20, ["For the gate."]),
    "retrained": replace(BASE, golden_outputs=BASE.golden_outputs[::-1]),
    "renamed": replace(BASE, card="Another model"),
    "two stages": two_stages(),
}
LOSSES = [
    ("sibling", "child", "is calibrated"),
    ("retrained", "base", "another model"),
    ("renamed", "child", "another model"),
    ("two stages", "base", "another model"),
]


@pytest.fixture
def holding(tmp_path):
    def write(name):
        MODELS[name].save(tmp_path / "out")
        return tmp_path / "out"

    return write


def identity(bundle):
    return bundle.description, bundle.card, bundle.golden_outputs.tolist(), len(bundle.stages)


@pytest.mark.parametrize(
    ("there", "named", "start"),
    [
        *((name, None, name) for name in MODELS),
        ("child", "base", "child"),
        ("base", "child", "child"),
    ],
)
def test_calibration_builds_on_whichever_knows_more(holding, there, named, start):
    found = starting_point(holding(there), named and TOY, MODELS[named or "base"], False)
    assert identity(found) == identity(MODELS[start])


@pytest.mark.parametrize(("there", "named", "message"), LOSSES)
def test_calibration_replaces_another_model_only_when_asked(holding, there, named, message):
    with pytest.raises(InputError, match=f"{message}.*--overwrite"):
        starting_point(holding(there), TOY, MODELS[named], False)
    assert starting_point(holding(there), TOY, MODELS[named], True) is MODELS[named]


@pytest.mark.parametrize(("there", "named", "message"), [*LOSSES, ("child", "base", "calibrated")])
def test_an_export_replaces_only_what_it_descends_from(holding, there, named, message):
    check_export_destination(holding(named), TOY, MODELS[named])
    with pytest.raises(InputError, match=message):
        check_export_destination(holding(there), TOY, MODELS[named])


def test_training_replaces_only_its_own_untouched_result(holding, tmp_path):
    check_training_destination(tmp_path / "out", False)
    with pytest.raises(InputError, match="another model"):
        check_training_destination(holding("base"), False)
    check_training_destination(holding("base"), True)
    with pytest.raises(InputError, match="is calibrated"):
        check_training_destination(holding("child"), True)


def test_a_bundle_from_a_later_release_is_kept(tmp_path):
    BASE.changed(format_version=999).save(tmp_path / "out")
    with pytest.raises(InputError, match=r"Upgrade edgefas.*not replaced"):
        starting_point(tmp_path / "out", None, BASE, False)


def test_years_of_nightly_calibrations_keep_the_history_short():
    names = [BASE.description.gaussians[0], GaussianName(name="latex", live=False)]
    bundle = first = BASE.changed(gaussians=names)
    for night in range(2000):
        bundle = with_account(bundle, 9, [ADDED.format("latex") if night == 150 else "x" * 600])
    assert len(bundle.description.thresholds_note) < 200_000
    assert added_attacks(bundle) == ["latex"] and descends_from(bundle, first)
