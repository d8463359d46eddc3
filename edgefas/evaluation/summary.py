"""Sums an evaluation up for an installer: who is let in, why the rest are not, and what to do."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from edgefas.data.reviews import is_reviewed
from edgefas.data.samples import Sample
from edgefas.detector import Detector
from edgefas.evaluation.advice import Advice, advise
from edgefas.evaluation.counting import Attempt, Count, LetIn, attempts_at, grouped
from edgefas.evaluation.judging import LEVELS, JudgedSample
from edgefas.pipeline.policy import Strictness

_WORST_FILES = 5


@dataclass(frozen=True)
class WorstFile:
    """A file whose attacks were let in, or whose live faces were turned away.

    Attributes:
        path: The file, or a review store and its entry's number.
        label: Its label.
        faces: How many of its faces were judged.
        wrong: How many of them got the wrong outcome.
        outcome: The most common of those outcomes.
    """

    path: str
    label: str
    faces: int
    wrong: int
    outcome: str


@dataclass(frozen=True)
class Summary:
    """What a model does on some data. An uncertain face counts as turned away.

    Attributes:
        model: The model's name.
        strictness: The level that every field but `levels` is for.
        live: The live faces.
        attacks: The attacks.
        empty_frames: How many frames of footage show no face. They are in no count.
        cameras: The two figures for each source.
        kinds: The attacks of each kind.
        levels: The two figures at each level of strictness.
        worst_files: The files with the most attacks let in, then those with the most live faces
            turned away.
        advice: What to change or to check.
    """

    model: str
    strictness: Strictness
    live: Count
    attacks: Count
    empty_frames: int
    cameras: dict[str, LetIn]
    kinds: dict[str, Count]
    levels: dict[Strictness, LetIn]
    worst_files: list[WorstFile]
    advice: list[Advice]


def _file_of(sample: Sample) -> str:
    return sample.subject if is_reviewed(sample) else str(sample.path)


def _worst_files(attempts: Sequence[Attempt]) -> list[WorstFile]:
    """Rank the files of one class by their wrong faces, and then by how wrong those are."""
    ranked = []
    for path, own in grouped(attempts, _file_of).items():
        if wrong := [attempt for attempt in own if attempt.is_let_in == attempt.is_attack]:
            ((outcome, _),) = Counter(attempt.outcome for attempt in wrong).most_common(1)
            probability = fmean(0 if face is None else face.live_probability for _, face in wrong)
            order = -len(wrong), -probability if wrong[0].is_attack else probability
            label = wrong[0].sample.label
            ranked.append((order, WorstFile(path, label, len(own), len(wrong), outcome)))
    return [file for _, file in sorted(ranked, key=lambda pair: pair[0])[:_WORST_FILES]]


def summarise(detector: Detector, judged_samples: Sequence[JudgedSample]) -> Summary:
    """Count who is let in, and work out advice.

    Args:
        detector: The model that judged the samples.
        judged_samples: The result of `judge_samples` with `all_levels`.

    Returns:
        The summary, at the detector's level of strictness.
    """
    level = detector.policy.strictness
    levels = {name: LetIn.of(attempts_at(judged_samples, name)) for name in LEVELS}
    attempts = attempts_at(judged_samples, level)
    attacks = [attempt for attempt in attempts if attempt.is_attack]
    live = [attempt for attempt in attempts if not attempt.is_attack]
    by_camera = grouped(attempts, lambda sample: sample.source)
    # A camera in which no face was found must show too.
    cameras = sorted({judged.sample.source for judged in judged_samples})
    return Summary(
        model=detector.bundle.description.name,
        strictness=level,
        live=levels[level].live,
        attacks=levels[level].attacks,
        empty_frames=sum(judged.is_footage and judged.face is None for judged in judged_samples),
        cameras={camera: LetIn.of(by_camera.get(camera, ())) for camera in cameras},
        kinds={kind: Count.of(own) for kind, own in grouped(attacks, lambda s: s.label).items()},
        levels=levels,
        worst_files=_worst_files(attacks) + _worst_files(live),
        advice=advise(detector, judged_samples, attempts, levels),
    )
