"""Updates one camera's model from its review labels, in the background, and undoes an update."""

import logging
import tempfile
import threading
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from edgefas._helpers.files import plain_name
from edgefas._helpers.labels import LIVE
from edgefas.bundle import Bundle
from edgefas.calibration.checks import Check, WorseResultError, count_let_in
from edgefas.calibration.previous import previous_path, restore, save_and_keep
from edgefas.calibration.screening import scores_as_attack
from edgefas.calibration.site import Calibration, calibrate
from edgefas.data.reviews import of_camera, read_reviews
from edgefas.errors import Error, InputError, ModelError
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.stages import extract_features
from edgefas.review.store import CALLED_SPOOF, Entry, ReviewStore
from edgefas.server.model import WatchedModels
from edgefas.server.update_files import UpdateFiles

log = logging.getLogger(__name__)
_ALL = 2**31
_MAX_SUSPECTS = 100
"""A person must look at each one, and a request must be able to name them all."""
_MIN_PICTURES = 3
_KEPT = "The camera keeps its model."


class ConflictError(InputError):
    """Another update is running, or the model is no longer the one that the caller saw."""


@dataclass(frozen=True)
class UpdateReport:
    """How a camera's latest update or undo went.

    Attributes:
        state: `unconfirmed` asks for a look at the `suspects`. Only `updated` and `undone` mean
            that the model has changed.
        message: The same in plain words, with the cause and the remedy.
        checks: How many faces of each group are let in, before and after.
        notes: The calibration's own sentences on what it did.
        suspects: The entries that are labelled live, but that the model took for attacks.
    """

    state: Literal["running", "unconfirmed", "updated", "unchanged", "refused", "failed", "undone"]
    message: str
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    suspects: list[Entry] = field(default_factory=list)


@dataclass(frozen=True)
class UpdateStatus:
    """What a camera has learnt from its labels.

    Attributes:
        version: Names the camera's stored update, or is None if it has none. An undo must give it.
        has_previous: Whether an undo leads to an earlier update, and not to the configured model.
        is_outdated: Whether an update was set aside, because the configured model has changed.
        report: The latest update or undo since the server started, or None.
    """

    version: str | None
    has_previous: bool
    is_outdated: bool
    report: UpdateReport | None


def _suspects(bundle: Bundle, table: FeatureTable, entries: list[Entry]) -> list[Entry]:
    """Find the entries labelled live that were called a spoof, or that score as an attack now."""
    attacks = {int(s.path.stem) for s in table.samples[scores_as_attack(bundle, table) == 1]}
    return [
        entry
        for entry in entries
        if entry.label == LIVE and (entry.reason == CALLED_SPOOF or attacks & set(entry.pictures))
    ]


def _has_changed(checked: list[Entry], present: list[Entry], confirms: bool) -> bool:
    """Say whether a calibration may have learnt a label that was taken back, or is unconfirmed.

    Other new labels do no harm, so people can go on labelling during an update.
    """
    new = {entry.id: entry for entry in present}
    return any(new.pop(entry.id, None) != entry for entry in checked) or any(
        entry.label == LIVE and (confirms or entry.reason == CALLED_SPOOF) for entry in new.values()
    )


def _on_labels(old: Bundle, new: Bundle, table: FeatureTable) -> list[Check]:
    """Count over all labelled pictures, since a few entries leave very few to hold back."""
    checks = []
    for name, is_live in (("Pictures labelled live", True), ("Pictures labelled attack", False)):
        if len(faces := table[table.live == is_live]):
            before, after = count_let_in(old, faces), count_let_in(new, faces)
            checks.append(Check(name, is_live, len(faces), before, after, before))
    return checks


def _learnt(bundle: Bundle) -> list[object]:
    """List what a calibration can change, apart from the bundle's history."""
    return [(stage.description.thresholds, stage.fitted_bytes) for stage in bundle.stages]


class Updater:
    """Runs `calibrate` for one camera at a time, and gives the camera the result.

    Args:
        models: The server's models.
        store: The review store, whose labels are learnt.
        files: Where the updates are kept.
    """

    def __init__(self, models: WatchedModels, store: ReviewStore, files: UpdateFiles) -> None:
        self._models, self._store, self._files = models, store, files
        self._reports: dict[str, UpdateReport] = {}
        self._busy = threading.Lock()

    def status(self, camera: str) -> UpdateStatus:
        """Describe a camera's stored update, and how the latest one went."""
        path, kept = self._models.update_path(camera), self._files.of_camera(camera)
        is_outdated = bool(kept) and path not in kept
        report = self._reports.get(camera)
        if is_outdated and report and report.state in ("updated", "undone"):
            report = None
        if report and report.suspects:  # A deleted entry's pictures must leave the console too.
            report = self._without_withdrawn(report)
        version = self._models.update_version(camera)
        return UpdateStatus(version, previous_path(path) in kept, is_outdated, report)

    def _without_withdrawn(self, report: UpdateReport) -> UpdateReport | None:
        try:
            labels = self._store.labels([entry.id for entry in report.suspects])
        except Error:  # The status shows a fault of the store elsewhere.
            return None
        suspects = [entry for entry in report.suspects if labels.get(entry.id) == LIVE]
        return replace(report, suspects=suspects) if suspects else None

    def _take_turn(self) -> None:
        if not self._busy.acquire(blocking=False):
            raise ConflictError("Another update is running. Try again when it has ended.")

    def start(self, camera: str, confirmed: Collection[int]) -> None:
        """Start an update. `status` tells how it goes.

        Args:
            camera: The camera's name.
            confirmed: The entries of which a person has confirmed that they show live people.

        Raises:
            ConflictError: Another update is running.
        """
        self._take_turn()
        self._reports[camera] = UpdateReport("running", "Learning from the labels…")
        # It is no daemon, since ending the process in the middle of a network's run can crash it.
        threading.Thread(target=self._run, args=(camera, confirmed), daemon=False).start()

    def _run(self, camera: str, confirmed: Collection[int]) -> None:
        try:
            report = self._update(camera, confirmed)
        except WorseResultError as error:
            fewer = all(check.is_live for check in error.checks if check.is_worse)
            harm = "fewer people" if fewer else "more attacks"
            message = f"The update would let {harm} in. {_KEPT} Check the labels, and add more."
            report = UpdateReport("refused", message, error.checks)
        except Error as error:
            report = UpdateReport("failed", f"{plain_name(error)} {_KEPT}")
        except Exception:  # A bug here must not stop the cameras, or block every later update.
            log.exception("The update of %s failed.", camera)
            report = UpdateReport("failed", f"The update failed: see the server's log. {_KEPT}")
        log.info("Update of %s: %s", camera, report.message)
        self._reports[camera] = report
        self._busy.release()

    def _labelled(self, camera: str) -> list[Entry]:
        return self._store.entries(True, _ALL, camera=camera)

    def _calibrated(self, camera: str, bundle: Bundle, confirm_live: bool) -> Calibration:
        """Calibrate a copy, so that no file that the server watches changes before all is well."""
        with tempfile.TemporaryDirectory() as folder:
            bundle.save(model := Path(folder, "running.edgefas"))
            return calibrate(
                self._store.folder,
                Path(folder, "updated.edgefas"),
                model=model,
                camera=camera,
                confirm_live=confirm_live,
            )

    def _update(self, camera: str, confirmed: Collection[int]) -> UpdateReport:
        path, running = self._models.starting_point(camera)
        if not (entries := self._labelled(camera)):
            raise InputError("None of this camera's entries has a label yet.")
        table = extract_features(running, of_camera(read_reviews(self._store.folder), camera))
        if np.isfinite(scores_as_attack(running, table)).sum() < _MIN_PICTURES:
            raise InputError(
                "Too few of the labelled pictures can be learnt from. One that is too small, dark "
                "or blurred needs a change to the camera or the light. Label more."
            )
        suspects = _suspects(running, table, entries)
        if len(suspects) > _MAX_SUSPECTS:
            raise InputError(
                f"{len(suspects)} entries labelled live look like attacks. Check them."
            )
        if any(entry.id not in confirmed for entry in suspects):
            message = (
                "The model took these for attacks, but they are labelled live. If one does show "
                "a photograph, a screen or a mask, the update will teach the camera to let it in. "
                "Correct a wrong label under Review, Labelled."
            )
            return UpdateReport("unconfirmed", message, suspects=suspects)

        result = self._calibrated(camera, running, confirm_live=bool(suspects))
        if _has_changed(entries, self._labelled(camera), bool(suspects)):
            raise InputError("This camera's labels changed during the update. Update again.")
        if self._models.update_path(camera) != path:
            raise InputError("The configured model changed during the update. Update again.")
        checks = [*_on_labels(running, result.bundle, table), *result.checks]
        if _learnt(running) == _learnt(result.bundle):
            message = f"Nothing in these labels could be learnt safely, or needed to be. {_KEPT}"
            return UpdateReport("unchanged", message, checks, result.notes)
        self._install(camera, path, result.bundle)
        return UpdateReport(
            "updated", "The camera now runs the updated model.", checks, result.notes
        )

    def _install(self, camera: str, path: Path, bundle: Bundle) -> None:
        self._files.prepare()
        if not self._models.is_updated(camera):  # An undo must not lead to a damaged update.
            self._files.delete(path, previous_path(path))
        save_and_keep(bundle, path)
        self._models.refresh()
        if fault := self._models.update_fault(camera):
            self._step_back(camera, path)
            raise ModelError(fault)
        own = (path, previous_path(path))
        self._files.delete(*(old for old in self._files.of_camera(camera) if old not in own))

    def _step_back(self, camera: str, path: Path) -> None:
        if previous_path(path).exists():
            restore(path)
            path = previous_path(path)  # Otherwise a second undo would bring the update back.
        self._files.delete(path)
        self._models.refresh()

    def undo(self, camera: str, version: str) -> None:
        """Give a camera the model that it had before its update, or else the configured one.

        Args:
            camera: The camera's name.
            version: The `version` of the update that is meant.

        Raises:
            ConflictError: An update is running, or the camera's is not that one.
            Error: The files cannot be changed.
        """
        self._take_turn()
        try:
            if version != self._models.update_version(camera):
                raise ConflictError("The camera's model has changed since. Nothing was undone.")
            self._step_back(camera, self._models.update_path(camera))
            model = "earlier update" if self._models.is_updated(camera) else "configured model"
            self._reports[camera] = UpdateReport("undone", f"The camera runs its {model} again.")
            log.info("Undid the update of %s.", camera)
        finally:
            self._busy.release()
