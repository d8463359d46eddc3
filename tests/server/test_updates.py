"""Updating a camera's model from its labels, and undoing that."""

import json
import shutil
import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import edgefas
from edgefas.bundle import Bundle
from edgefas.calibration.previous import save_and_keep
from edgefas.review.store import ReviewStore, StoredPicture, UncertainTrack
from edgefas.server.model import WatchedModels
from edgefas.server.update_files import UpdateFiles
from edgefas.server.updater import ConflictError, Updater
from edgefas.video.config import Site
from tests.toy_stages import TOY, with_limits
from tests.video import rig

DOOR = "../<b>door</b>"


@pytest.fixture
def wary(two_stage_bundle, tmp_path):
    """A site's model that finds the portrait ambiguous."""
    first = with_limits(two_stage_bundle, spoof_logit=-2)
    bundle = replace(first, second=with_limits(first.second, live_logit=5))
    bundle.save(path := tmp_path / "site.edgefas")
    return path


def test_label_update_replay_and_undo(page, serve, wary, tmp_path, portrait):
    video = rig.write_video(tmp_path / "door.mp4", rig.swaying(portrait, 900), rate=5)
    config, configured = tmp_path / "site.yaml", wary.read_bytes()
    config.write_text(json.dumps({"cameras": dict.fromkeys([DOOR, "yard"], str(video))}))
    options = "--config", config, "--review", tmp_path / "reviews", "--model", wary
    server = serve(*options)
    page.goto(f"{server.url}/#review")
    expect(page.locator("#waiting")).to_have_text("2")
    page.reload()
    page.get_by_label(f"{DOOR} #1", exact=True).press("l")
    page.get_by_role("link", name="Models").click()
    door = page.get_by_label(f"The model of {DOOR}")
    expect(page.get_by_label("The model of yard").get_by_role("button")).to_be_disabled()
    door.get_by_role("button", name="Update from labels").click()
    expect(door).to_contain_text("now runs the updated model")
    expect(door.get_by_role("row", name="labelled live").locator("td")).to_have_text(
        ["0 of 5", "5 of 5 ✓"]
    )
    expect(page.locator("#model")).to_contain_text(f"updated for {DOOR}")

    server.stop()
    server = serve(*options)
    page.goto(server.url)
    people = page.locator(".camera .people")
    expect(people).to_have_text(["✓#1 live", "?#1 ambiguous"])
    assert wary.read_bytes() == configured
    for camera, version, status in (("gate", "1", 404), (DOOR, "1", 409), ("yard", "1", 409)):
        answer = server.http.post("/v1/updates/undo", json={"camera": camera, "version": version})
        assert answer.status_code == status

    page.get_by_role("link", name="Models").click()
    page.once("dialog", lambda dialog: dialog.accept())
    door.get_by_role("button", name="Undo the update").click()
    expect(door).to_contain_text("configured model again")
    page.get_by_role("link", name="Cameras").click()
    expect(people.first).to_have_text("?#1 ambiguous")


class Desk:
    """An updater with two cameras, and no server around it."""

    def __init__(self, model, folder, table):
        self.store, self.files = ReviewStore.create(folder), UpdateFiles(folder)
        site = Site(cameras={DOOR: "a.mp4", "yard": "b.mp4"}, model=model, backend="cpu")
        self.models = WatchedModels(site, 1, self.files)
        self.updater, self._table = Updater(self.models, self.store, self.files), table

    def label_live(self, is_live=True, start=0, reason="ambiguous"):
        return self.label(
            self._table[self._table.live == is_live][start : start + 5], "live", reason
        )

    def label(self, faces, label, reason="ambiguous"):
        boxes = map(tuple, faces.faces[:, :4].tolist())
        pictures = map(StoredPicture, (s.path.read_bytes() for s in faces.samples), boxes)
        entry = self.store.add(UncertainTrack(0, DOOR, 1, reason, "live", 0.5), list(pictures))
        self.store.label(entry, label)
        return entry

    def status(self):
        return self.updater.status(DOOR)

    def wait(self):
        rig.wait_until(lambda: self.status().report.state != "running", 120)
        return self.status().report

    def update(self, *confirmed):
        self.updater.start(DOOR, confirmed)
        return self.wait()

    def history(self, camera=DOOR):
        return self.models.by_camera[camera].bundle.description.thresholds_note


@pytest.fixture
def desk(wary, tmp_path, table):
    return Desk(wary, tmp_path / "reviews", table)


def test_an_attack_labelled_live_needs_its_own_confirmation(desk):
    assert "has a label yet" in desk.update().message
    desk.label_live()
    first = desk.label_live(is_live=False, reason="spoof")
    assert [entry.id for entry in desk.update().suspects] == [first]
    second = desk.label_live(is_live=False, start=5)
    report = desk.update(first)
    assert (report.state, [entry.id for entry in report.suspects]) == (
        "unconfirmed",
        [second, first],
    )
    desk.store.delete(second)
    assert [entry.id for entry in desk.status().report.suspects] == [first]
    assert not desk.models.is_updated(DOOR) and desk.files.of_camera(DOOR) == []


def test_a_wrongly_accused_person_gets_in_once_confirmed(two_stage_bundle, tmp_path, table):
    second = with_limits(two_stage_bundle.second, live_logit=5, spoof_logit=5)
    replace(two_stage_bundle, second=second).save(model := tmp_path / "accuser.edgefas")
    desk = Desk(model, tmp_path / "reviews", table)
    entry = desk.label_live(reason="spoof")
    assert desk.update().state == "unconfirmed"
    report = desk.update(entry)
    assert (report.state, report.checks[0].before, report.checks[0].after) == ("updated", 0, 5)


def test_a_worse_result_is_refused_with_its_figures(desk, table):
    """The attack that is held back is in fact a live face, so learning the people lets it in."""
    people, attacks = table[table.live], table[~table.live]
    desk.label(people[:5], "live")
    desk.label(table[[*attacks.rows[:3], people.rows[0]]], "replay")
    report = desk.update()
    assert report.state == "refused" and "more attacks" in report.message
    assert [(c.before, c.after) for c in report.checks if c.is_worse] == [(0, 1)]
    assert not desk.models.is_updated(DOOR) and desk.files.of_camera(DOOR) == []


def test_one_at_a_time_and_a_label_that_is_taken_back_is_not_learnt(desk, monkeypatch):
    entry, calibrated, go_on = desk.label_live(), threading.Event(), threading.Event()

    def slow(*arguments, **options):
        result = edgefas.calibrate(*arguments, **options)
        calibrated.set()
        go_on.wait(60)
        return result

    monkeypatch.setattr("edgefas.server.updater.calibrate", slow)
    desk.updater.start(DOOR, ())
    assert calibrated.wait(120)
    with pytest.raises(ConflictError):
        desk.updater.start("yard", ())
    desk.store.label(entry, "replay")
    go_on.set()
    assert "labels changed" in desk.wait().message and not desk.models.is_updated(DOOR)


def test_an_update_belongs_to_its_camera_and_its_model(desk, wary, tmp_path, table):
    original = desk.history()
    desk.label_live()
    assert desk.update().state == "updated"
    first, version = desk.history(), desk.status().version
    assert (
        first != original == desk.history("yard") == Bundle.load(wary).description.thresholds_note
    )

    shutil.copy(wary, tmp_path / "kept")
    shutil.copy(TOY, wary)
    desk.models.refresh()
    assert desk.status().is_outdated and desk.models.by_camera[DOOR].bundle.second is None
    shutil.copy(tmp_path / "kept", wary)
    desk.models.refresh()
    assert desk.history() == first and not desk.status().is_outdated

    assert desk.update().state == "unchanged"
    assert desk.status().version == version

    save_and_keep(Bundle.load(wary), desk.models.update_path(DOOR))  # a later update
    desk.models.refresh()
    with pytest.raises(ConflictError):
        desk.updater.undo(DOOR, version)
    desk.updater.undo(DOOR, desk.status().version)
    assert desk.history() == first and not desk.status().has_previous

    desk.models.update_path(DOOR).write_bytes(b"damaged")
    again = Desk(wary, tmp_path / "reviews", table)
    assert again.history() == original and "damaged" in again.models.file(DOOR).fault
    again.updater.undo(DOOR, again.status().version)
    assert again.files.of_camera(DOOR) == [] and again.models.file(DOOR).fault is None
