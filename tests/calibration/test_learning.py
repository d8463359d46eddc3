"""A calibration lets a site's people in, is never worse, and can be undone."""

import pickle
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

import edgefas
from edgefas import Detector, InputError, ModelError
from edgefas.bundle import Bundle
from edgefas.calibration.checks import Baseline, count_let_in
from edgefas.calibration.goals import Goals
from edgefas.calibration.learning import learn_site
from edgefas.calibration.recaptures import make_recaptures
from edgefas.calibration.site import calibrate_faces
from edgefas.calibration.tracks import number_tracks, set_aside
from edgefas.data.sources import load_samples
from edgefas.fitting.known_attacks import known_scores, select_known_live
from edgefas.fitting.stages import Networks, extract_features
from edgefas.review.store import ReviewStore, StoredPicture, UncertainTrack
from tests.calibration.test_changes import relabelled
from tests.toy_stages import TOY, with_limits


@pytest.fixture(scope="module")
def wary(two_stage_bundle):
    """Its second stage finds the site's people ambiguous."""
    first = with_limits(two_stage_bundle, spoof_logit=-2)
    return replace(first, second=with_limits(first.second, live_logit=5))


@pytest.fixture(scope="module")
def recapture(wary):
    return partial(make_recaptures, Networks(wary))


@pytest.fixture(scope="module")
def taught(wary, table, recapture):
    return calibrate_faces(Baseline(wary, Goals()), table[table.live], recapture)


def test_people_who_were_turned_away_get_in_and_attacks_do_not(wary, table, taught):
    held_back, *remembered = taught.checks
    assert (held_back.faces, held_back.before, held_back.after) == (12, 0, 12)
    assert [(check.faces, check.after) for check in remembered] == [(9, 0), (9, 0)]
    detector = Detector(taught.bundle, "cpu", threads=1)
    verdicts = [detector.predict(sample.path)[0].is_live for sample in table.samples[::6]]
    assert verdicts == table.live[::6].tolist()


def test_networks_gaussians_and_the_scores_of_attacks_stay(wary, table, taught):
    attacks = table[~table.live]
    assert attacks.scores(taught.bundle) == attacks.scores(wary)
    for old, new in zip(wary.stages, taught.bundle.stages, strict=True):
        assert (new.network, new.gaussians) == (old.network, old.gaussians)
        for views in (1, 2):
            ours, theirs = ([s[3:] for s in known_scores(b, views)] for b in (old, new))
            assert ours == theirs


def test_the_first_stage_learns_to_decide_the_sites_people(cascade, table, recapture):
    people, alone = table[table.live], replace(table, second=None)
    result = calibrate_faces(Baseline(cascade, Goals()), people[:24], recapture).bundle
    before, after = (count_let_in(b, alone[alone.live][24:]) for b in (cascade, result))
    assert before < 18 and after >= 22
    assert count_let_in(result, alone[~alone.live]) == 0


def test_people_whom_the_mask_head_vetoes_get_in(wary, table, recapture):
    vetoing = replace(wary, second=with_limits(wary.second, live_logit=0, min_face_logit=5))
    result = calibrate_faces(Baseline(vetoing, Goals()), table[table.live], recapture)
    assert (result.checks[0].before, result.checks[0].after) == (0, 12)


def test_a_later_label_takes_back_what_was_learnt(table, taught, recapture):
    people = table[table.live]
    corrected = relabelled(people, slice(3), "replay")[:3]
    assert count_let_in(taught.bundle, corrected) == 3
    result, notes = learn_site(
        taught.bundle, corrected, recapture, Baseline(taught.bundle, Goals())
    )
    assert count_let_in(result, corrected) == 0 and "took back" in notes[0]
    assert count_let_in(result, people) > 30


def test_recaptures_of_the_same_room_do_not_rise_with_its_people(wary, table, taught, recapture):
    people = table[table.live]
    people_rise, recaptures_rise = (
        np.mean([[s.second.logit for s in faces.scores(b)] for b in (taught.bundle, wary)], 1)
        @ (1, -1)
        for faces in (people, recapture(people[::-1]))
    )
    assert people_rise > 2 and recaptures_rise < people_rise / 2


def test_repeating_it_comes_to_rest(table, taught, recapture):
    bundles = [taught.bundle]
    for _ in range(3):
        result = calibrate_faces(Baseline(bundles[-1], Goals()), table[table.live], recapture)
        bundles.append(result.bundle)
    assert bundles[-1].second.refit is bundles[-2].second.refit
    assert count_let_in(bundles[-1], table) == count_let_in(taught.bundle, table[table.live])


def test_remembered_live_faces_keep_getting_in(cascade, table, recapture):
    """The faces that are given as attacks here are the very ones that the model remembers."""
    people = table[table.live]
    known = tuple(select_known_live(people.second, cascade.second, views) for views in (1, 2))
    second = replace(cascade.second.changed(known_live=[*map(len, known)]), known_live=known)
    bundle = replace(cascade, second=second)
    baseline = Baseline(bundle, Goals())
    result, _ = learn_site(bundle, relabelled(people, slice(None), "spoof"), recapture, baseline)
    checks = [check for check in baseline.on_remembered(result) if check.is_live]
    assert len(checks) == 2 and all(check.after >= check.before > 40 for check in checks)
    forgetful, _ = learn_site(
        cascade, relabelled(people, slice(None), "spoof"), recapture, Baseline(cascade, Goals())
    )
    assert count_let_in(forgetful, people) == 0


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_a_few_attacks_among_live_faces_are_learnt_only_if_confirmed(
    wary, table, recapture, is_confirmed
):
    rows = np.flatnonzero(~table.live)[:4]
    mixed = relabelled(table, rows, "live")
    baseline = Baseline(wary, Goals(confirm_live=is_confirmed))
    result, notes = learn_site(wary, mixed[mixed.live], recapture, baseline)
    assert ("4 faces that were given as live" in notes[0]) != is_confirmed
    spoof_logit = result.description.thresholds[1].spoof_logit
    assert (spoof_logit < -2) == is_confirmed
    assert is_confirmed or count_let_in(result, table[rows]) == 0


def test_a_result_that_is_worse_on_held_back_faces_is_refused(wary, table, recapture):
    """Only the held-back attacks are in fact live faces, so learning the people lets them in."""
    people, attacks = table[table.live], table[~table.live][:4]
    is_held = set_aside(attacks.labels, number_tracks(attacks), 0.25)
    faces = table[np.r_[people.rows, np.where(is_held, people.rows[:4], attacks.rows)]]
    faces = relabelled(faces, slice(-4, None), "replay")
    with pytest.raises(edgefas.WorseResultError, match="Held-back attacks: 1 of 1") as refusal:
        calibrate_faces(Baseline(wary, Goals()), faces, recapture)
    checks = pickle.loads(pickle.dumps(refusal.value)).checks
    assert [(check.before, check.after) for check in checks if check.is_worse] == [(0, 1)]


@pytest.mark.parametrize(
    ("goals", "is_worse"),
    [
        ({}, True),
        ({"adapt": True}, True),
        ({"reject_rate": 0.05}, True),
        ({"reject_rate": 0.5}, False),
        ({"apcer": 0.01}, False),
        ({"min_confidence": -9}, False),
    ],
)
def test_only_an_option_that_asks_for_it_may_turn_people_away(one_stage, goals, is_worse):
    toy, people = one_stage[0], one_stage[1][one_stage[1].live]
    halved = with_limits(toy, max_distance=np.median([s.distance for s in people.scores(toy)]))
    (check,) = Baseline(toy, Goals(**goals)).on_footage(halved, people, "Held-back")
    assert check.after < check.before and check.is_worse == is_worse


def test_the_command_shows_why_it_refuses_and_writes_nothing(cli, site, tmp_path):
    toy = Bundle.load(TOY)
    names = [gaussian.model_copy(update={"live": True}) for gaussian in toy.description.gaussians]
    limits = dict.fromkeys(("live_logit", "spoof_logit", "min_face_logit"), -9)
    with_limits(toy.changed(gaussians=names), max_distance=1, **limits).save(tmp_path / "out")
    old = (tmp_path / "out").read_bytes()
    done = cli(
        "calibrate", site / "live/0", "-o", tmp_path / "out", "--min-confidence=-1e6", "--json"
    )
    assert done.status == 2 and "would be worse" in done.err
    assert [(c["before"], c["after"], c["is_worse"]) for c in done.records[0]["checks"]] == [
        (0, 9, True)
    ] * 2
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_attacks_that_outscore_the_people_are_learnt_for_an_apcer(wary, table, recapture):
    stage = table.second
    heads = np.where(table.live[:, None, None], stage.heads, stage.heads * 0 + 6)
    fooled = replace(table, second=replace(stage, heads=heads))
    result = calibrate_faces(Baseline(wary, Goals(apcer=0.05)), fooled, recapture)
    assert any(note.startswith("Learnt from") for note in result.notes)
    live, attacks = result.checks[:2]
    assert live.after >= 10 and attacks.after == 0


def test_the_replaced_bundle_comes_back(cli, site, tmp_path):
    output = tmp_path / "door.edgefas"
    calibrate = partial(edgefas.calibrate, site / "live/0", output, model=TOY)
    assert calibrate(min_confidence=-90).previous is None
    with pytest.raises(InputError, match="nothing to restore"):
        edgefas.restore(output)
    first, kept = output.read_bytes(), calibrate(min_confidence=-80).previous
    second = output.read_bytes()
    assert cli("calibrate", "--restore", "-o", output).status == 0
    assert (output.read_bytes(), kept.read_bytes()) == (first, second)
    assert edgefas.restore(output).description.thresholds[0].max_distance == 80
    assert cli("calibrate", site, "--restore", "-o", output).status == 2
    assert cli("calibrate", "-o", output).status == 2

    kept.write_bytes(b"notes")
    with pytest.raises(ModelError, match="damaged"):
        edgefas.restore(output)
    with pytest.raises(InputError, match="not a bundle"):
        calibrate(min_confidence=-70)
    assert (output.read_bytes(), kept.read_bytes()) == (second, b"notes")


def test_one_cameras_labels_are_enough_to_let_its_person_in(wary, table, tmp_path):
    store = ReviewStore.create(tmp_path / "reviews")
    for camera, faces in (("door", table[table.live][:5]), ("yard", table[~table.live][:5])):
        boxes = map(tuple, faces.faces[:, :4].tolist())
        pictures = map(StoredPicture, (s.path.read_bytes() for s in faces.samples), boxes)
        entry = store.add(UncertainTrack(0, camera, 1, "ambiguous", "live", 0.5), list(pictures))
        store.label(entry, "live")
    wary.save(tmp_path / "out")
    calibrate = partial(edgefas.calibrate, tmp_path / "reviews", tmp_path / "out")
    with pytest.raises(InputError, match="scores as an attack"):
        calibrate()
    with pytest.raises(InputError, match="labels from 'door', 'yard'"):
        calibrate(camera="gate")
    assert count_let_in(calibrate(camera="door").bundle, table[table.live][:5]) == 5


def test_every_live_face_is_taken_but_only_the_largest_of_an_attack(site, tmp_path):
    picture = cv2.imread(str(site / "live/0/1.jpg"))
    for label in ("live", "replay"):
        (tmp_path / label).mkdir()
        cv2.imwrite(str(tmp_path / label / "two.jpg"), np.hstack([picture, picture]))
    faces = extract_features(Bundle.load(TOY), load_samples(tmp_path), every_face=True)
    assert faces.labels.tolist() == ["live", "live", "replay"]


def test_with_few_tracks_the_end_of_each_is_held_back():
    aside = set_aside(np.full(12, "live"), np.repeat([0, 1], [8, 4]), 0.25)
    assert np.flatnonzero(aside).tolist() == [6, 7, 11]
