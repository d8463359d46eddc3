"""What each goal does to each stage."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefas import InputError
from edgefas.calibration.changes import fit_site
from edgefas.calibration.checks import Baseline
from edgefas.calibration.goals import Goals
from edgefas.calibration.recaptures import make_recaptures
from edgefas.calibration.screening import refuse_attacks_as_live
from edgefas.calibration.tracks import number_tracks
from edgefas.fitting.known_attacks import known_scores, select_known_attacks
from edgefas.fitting.stages import Networks
from tests.toy_stages import with_limits


def fit(bundle, table, model=None, **goals):
    recapture = partial(make_recaptures, Networks(bundle))
    return fit_site(
        Baseline(bundle, Goals(**goals), model), table, number_tracks(table), recapture
    )[0]


def relabelled(table, rows, label):
    samples = table.samples.copy()
    samples[rows] = [replace(sample, label=label) for sample in samples[rows]]
    second = table.second and replace(table.second, samples=samples)
    return replace(table, samples=samples, second=second)


def with_noisy_logits(table, seed):
    """Each stage errs on other faces, so some attacks pass one stage and not the other."""
    rng = np.random.default_rng(seed)
    first, second = (
        replace(stage, heads=stage.heads + rng.normal(0, 5, (len(stage), 1, 1)).astype("f"))
        for stage in table.stages
    )
    return replace(first, second=second, samples=table.samples)


def is_live(faces):
    return np.array([face.is_live for face in faces])


@settings(max_examples=12)
@given(
    st.integers(0, 99),
    st.sampled_from([{}, {"reject_rate": 0.01}, {"min_confidence": -1e6}, {"adapt": True}]),
    st.sampled_from([None, 0.1, 0.4]),
)
def test_the_first_stage_lets_no_more_attacks_in(cascade, table, seed, goals, apcer):
    noisy = with_noisy_logits(table, seed)
    fitted = fit(cascade, noisy, apcer=apcer, **goals)
    alone = replace(noisy, second=None)[~noisy.live]
    assert not (is_live(alone.judge(fitted)) & ~is_live(alone.judge(cascade))).any()
    assert fitted.gaussians == cascade.gaussians


@pytest.mark.parametrize("seed", range(4))
def test_an_apcer_holds_for_both_stages_together_and_for_the_second_alone(cascade, table, seed):
    # These faces are attacks by their label alone, so they lie nearest to the live Gaussian.
    people = table[table.live]
    rows = np.arange(len(people)) % 2 == 1
    people = with_noisy_logits(relabelled(people, rows, "spoof"), seed)
    for stage in people.stages:
        stage.heads[rows] -= 5
    fitted, attacks = fit(cascade, people, apcer=0.05), people[rows]
    assert is_live(attacks.judge(cascade)).mean() > 0.05
    assert is_live(attacks.judge(fitted)).mean() <= 0.05
    assert is_live(attacks.second.judge(fitted.second)).mean() <= 0.05


def test_adapting_brings_the_site_nearer_to_the_last_stage(cascade, table, one_stage):
    for bundle, faces in ((cascade, table), one_stage):
        before, after = (
            np.median([item.last.distance for item in faces[faces.live].scores(each)])
            for each in (bundle, fit(bundle, faces, adapt=True))
        )
        assert 0 < after < before


def test_with_no_goal_the_limit_is_loosened_but_never_tightened(one_stage):
    toy, table = one_stage
    loose, tight = (with_limits(toy, max_distance=limit) for limit in (999, 9))
    assert fit(loose, table).description.thresholds == loose.description.thresholds
    assert is_live(table[table.live].judge(fit(tight, table))).mean() >= 0.95


def test_a_result_that_lets_more_known_attacks_in_is_refused(cascade, table, one_stage):
    def by_distance_alone(stage):
        nearest = min(item.distance for item in known_scores(stage, 1))
        names = [g.model_copy(update={"live": True}) for g in stage.description.gaussians]
        limits = dict.fromkeys(("live_logit", "spoof_logit", "min_face_logit"), -9)
        return with_limits(stage.changed(gaussians=names), max_distance=nearest / 2, **limits)

    for bundle, faces in (
        (by_distance_alone(one_stage[0]), one_stage[1]),
        (replace(cascade, second=by_distance_alone(cascade.second)), table),
    ):
        loosened, goals = fit(bundle, faces, min_confidence=-1e6), Goals(min_confidence=-1e6)
        check = next(Baseline(bundle, goals).on_remembered(loosened))
        assert (check.before, check.after, check.is_worse) == (0, 9, True)
        # A strict calibration of a model that let them in can be undone.
        last = with_limits(bundle.stages[-1], max_distance=1e6)
        lax = replace(bundle, second=last) if bundle.second else last
        assert not next(Baseline(bundle, goals, lax).on_remembered(loosened)).is_worse


def test_known_attacks_keep_every_logit(cascade, table):
    faces, stage = table.second[~table.live], cascade.second
    faces = replace(faces, heads=faces.heads + np.float32([0, 0, 2, 7]))
    remembered = tuple(select_known_attacks(faces, stage, views) for views in (1, 2))
    for views in (1, 2):
        ours = known_scores(replace(stage, known_attacks=remembered), views)
        theirs = sorted(faces.case(stage, views)[1], key=lambda item: -item.logit)
        np.testing.assert_allclose(*([(s.logit, s.face_logit) for s in x] for x in (ours, theirs)))


@pytest.mark.parametrize("views", [1, 2])
def test_known_attacks_have_the_first_stages_share(cascade, table, views):
    bundle = replace(cascade, second=with_limits(cascade.second, first_stage_share=0.4))
    faces = with_noisy_logits(table[~table.live], 0)
    known = tuple(select_known_attacks(faces, bundle, v, of_last_stage=True) for v in (1, 2))
    ours = known_scores(replace(bundle.second, known_attacks=known), views)
    theirs = sorted((item.last.logit for item in faces.case(bundle, views)[1]), reverse=True)
    np.testing.assert_allclose([item.logit for item in ours], theirs, atol=1e-4)


@pytest.mark.parametrize(("wrong", "is_refused"), [(2, False), (10, False), (40, True)])
def test_stills_are_refused_when_a_large_share_are_attacks(cascade, table, wrong, is_refused):
    mixed = relabelled(table, np.flatnonzero(~table.live)[:wrong], "live")
    # Too far from every Gaussian for the policy to call them spoofs.
    wary = replace(cascade, second=with_limits(cascade.second, max_distance=1))
    if is_refused:
        with pytest.raises(InputError, match=r"replay.*1\.jpg: 1 of 1 faces(?s:.*)30 more files"):
            refuse_attacks_as_live(wary, mixed, number_tracks(mixed))
    else:
        assert refuse_attacks_as_live(wary, mixed, number_tracks(mixed)) is None


@pytest.mark.parametrize("fooled", [0, 1])
def test_one_stage_is_enough_to_refuse_footage(cascade, table, fooled):
    attacks = relabelled(table[~table.live], slice(None), "live")
    attacks.stages[fooled].heads[:] = 9
    with pytest.raises(InputError, match="scores as an attack"):
        refuse_attacks_as_live(cascade, attacks, number_tracks(attacks))
