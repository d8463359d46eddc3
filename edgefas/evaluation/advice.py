"""Says in plain words what to change at a camera that turns people away or lets attacks in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from edgefas.data.samples import LIVE
from edgefas.detector import Detector
from edgefas.evaluation.counting import Attempt, LetIn, grouped
from edgefas.evaluation.footage_checks import bit_rate, needed_rotation
from edgefas.evaluation.judging import JudgedSample
from edgefas.pipeline.hints import choose_hint
from edgefas.pipeline.policy import Strictness
from edgefas.results import Face, Hint, Reason, Verdict

_MIN_SHARE = 0.05
"""A cause is named once it turns away this share of a camera's live faces."""
_MIN_FACES = 30
_MAX_NAMED = 5
_DIM = 80
"""A face whose light is at fault is taken as dark below this brightness, and else as bright."""
_MIN_BITS_PER_PIXEL = 0.03
"""A rule of thumb for H.264. It is 1.5 Mbit/s for 1080p at 25 frames a second."""
_TOPIC_OF_REASON = {
    Reason.TOO_DARK: "light",
    Reason.NOISY: "noise",
    Reason.TOO_BRIGHT: "glare",
    Reason.MONOCHROME: "colour",
    Reason.INVALID_SCORE: "model",
}
_TOPIC_OF_HINT = {
    Hint.COME_CLOSER: "distance",
    Hint.MOVE_BACK: "framing",
    Hint.HOLD_STILL: "blur",
    Hint.FACE_CAMERA: "angle",
}
_REMEDIES = {
    "light": "dark, with a median brightness of {brightness:.0f} out of 255. Light the faces from "
    "the front, and keep windows and lamps out of the picture.",
    "noise": "noisy. Add light, and lower the camera's gain and sharpening.",
    "glare": "overexposed. Lower the exposure, or shade the place where people stand.",
    "colour": "grey. Turn off the camera's night mode, and add visible light.",
    "distance": "small, with a median size of {size:.0f} pixels. Move the camera closer, zoom in "
    "or use its main stream, until faces are 80 pixels or more.",
    "framing": "cut off, or with little of their surroundings in view. Give whole frames, and let "
    "people stand farther back.",
    "blur": "blurred. Clean and focus the lens, and shorten the exposure time.",
    "angle": "turned or tilted. Mount the camera level, at head height, where people look.",
    "labels": "called spoof. Check that they are live, and not on a poster or a screen. If they "
    "are, fit the model to the camera with `edgefas calibrate`.",
    "calibration": "good enough to judge, but left in doubt. Fit the model to the camera with "
    "`edgefas calibrate`, and then measure on other footage.",
    "model": "given no valid score. Check the model with `edgefas doctor`.",
}


@dataclass(frozen=True)
class Advice:
    """One thing to change or to check.

    Attributes:
        topic: A short name, such as "light", "distance", "bit rate" or "rotation".
        cameras: The sources that it concerns. It is empty if it concerns the whole data.
        text: What was seen and what to do, in complete sentences.
    """

    topic: str
    cameras: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        names, more = self.cameras[:_MAX_NAMED], len(self.cameras) - _MAX_NAMED
        where = f" ({', '.join(names)}{f' and {more} more' if more > 0 else ''})" if names else ""
        return f"{self.topic.capitalize()}{where}: {self.text}"


def _causes(face: Face) -> Iterator[str]:
    """Yield the likeliest fault of a live face's picture, and then the model's own failing."""
    # A covered face is the last fault that is looked for, so it means that no other was found.
    hint = choose_hint(face.reason or Reason.AMBIGUOUS, face.quality, may_be_covered=True)
    if face.reason in _TOPIC_OF_REASON:
        yield _TOPIC_OF_REASON[face.reason]
    elif hint is Hint.FIND_LIGHT:
        yield "light" if face.quality.brightness < _DIM else "glare"
    elif hint in _TOPIC_OF_HINT:
        yield _TOPIC_OF_HINT[hint]
    if face.verdict is Verdict.SPOOF:
        yield "labels"
    elif face.reason in (Reason.AMBIGUOUS, Reason.UNFAMILIAR):
        yield "calibration"


def _on_faces(live: Mapping[str, list[Attempt]]) -> Iterator[Advice]:
    """Advise on each cause for which people are turned away, the most common first."""
    causes: dict[str, dict[str, list[Face]]] = defaultdict(lambda: defaultdict(list))
    for camera, attempts in live.items():
        for _, face in attempts:
            if face is not None and not face.is_live:
                for cause in _causes(face):
                    causes[cause][camera].append(face)
    ranked = sorted(causes.items(), key=lambda cause: -sum(map(len, cause[1].values())))
    for topic, by_camera in ranked:
        cameras = [c for c, faces in by_camera.items() if len(faces) >= _MIN_SHARE * len(live[c])]
        if qualities := [face.quality for camera in cameras for face in by_camera[camera]]:
            remedy = _REMEDIES[topic].format(
                brightness=median(quality.brightness for quality in qualities),
                size=median(quality.size for quality in qualities),
            )
            subject = f"{len(qualities):,} of the live faces that were turned away"
            verb = "was" if len(qualities) == 1 else "were"
            yield Advice(topic, tuple(cameras), f"{subject} {verb} {remedy}")


def _on_files(
    detector: Detector, camera: str, frames: Sequence[JudgedSample], live: Sequence[Attempt]
) -> Iterator[Advice]:
    """Advise on one camera's rotation, its frames with no face, and its bit rate."""
    turned_away = [attempt.sample for attempt in live if not attempt.is_let_in]
    faceless = sum(judged.face is None for judged in frames)
    is_mostly_empty = 2 * faceless >= len(frames)
    if is_mostly_empty or 2 * len(turned_away) > len(live):
        whole = [judged.sample for judged in frames if not judged.sample.is_crop]
        if degrees := needed_rotation(detector, whole):
            yield Advice(
                "rotation",
                (camera,),
                f"The faces are not upright. Turn the picture {degrees} degrees clockwise in the "
                f"camera, or set `rotate: {degrees}` for it in the site's config.",
            )
            return
    if is_mostly_empty:
        yield Advice(
            "distance",
            (camera,),
            f"No face was found in {faceless:,} of {len(frames):,} frames. If people are in them, "
            f"their faces may be dark, turned away or below {detector.policy.min_face_size:g} "
            "pixels. Move the camera closer, or zoom in.",
        )
    videos = [sample.path for sample in turned_away if sample.position is not None]
    if videos and len(videos) >= _MIN_SHARE * len(live):
        bits, per_pixel = bit_rate(max(dict.fromkeys(videos), key=videos.count)) or (0, 1)
        if per_pixel < _MIN_BITS_PER_PIXEL:
            wanted = 2 * _MIN_BITS_PER_PIXEL * bits / per_pixel
            yield Advice(
                "bit rate",
                (camera,),
                f"The video has {bits / 1000:,.0f} kbit/s, which is little for its size and can "
                f"erase the skin's detail. Try {wanted / 1000:,.0f} kbit/s or more, or fewer "
                "frames a second.",
            )


def _on_attacks(
    attempts: Sequence[Attempt], levels: Mapping[Strictness, LetIn], level: Strictness
) -> Iterator[Advice]:
    passed = [attempt.sample for attempt in attempts if attempt.is_attack and attempt.is_let_in]
    if not passed:
        return
    text = (
        f"{len(passed):,} got in ({', '.join(sorted({sample.label for sample in passed}))}). Look "
        "at the worst files. If their labels are right, give them to `edgefas calibrate` together "
        "with live footage."
    )
    if (strict := levels["strict"]).attacks.let_in < levels[level].attacks.let_in:
        text += f" With `--strictness strict`, {strict.attacks.let_in:,} would get in."
    yield Advice("attacks", tuple(sorted({sample.source for sample in passed})), text)


def _on_data(total: LetIn) -> Iterator[Advice]:
    for count, name, remedy in (
        (total.live, "live faces", "Record people as they come to the camera."),
        (
            total.attacks,
            "attacks",
            "Hold a photo and a phone up to the camera, and name the recordings print and replay.",
        ),
    ):
        if count.faces < _MIN_FACES:
            seen = f"Only {count.faces} {name} were" if count.faces else f"No {name} were"
            worth = "rough" if count.faces else "unknown"
            yield Advice("data", (), f"{seen} judged, so their figure is {worth}. {remedy}")


def advise(
    detector: Detector,
    judged_samples: Sequence[JudgedSample],
    attempts: Sequence[Attempt],
    levels: Mapping[Strictness, LetIn],
) -> list[Advice]:
    """Work out what would make the figures better, or more certain.

    Args:
        detector: The model. It is run again on a few frames of a camera that does badly.
        judged_samples: Every frame, also those with no face.
        attempts: Every face, at the detector's level of strictness.
        levels: The two figures at each level.

    Returns:
        The advice: on attacks, on the cameras' files, on the faces, and on the data itself.
    """
    level = detector.policy.strictness
    live = grouped((a for a in attempts if a.sample.label == LIVE), lambda sample: sample.source)
    frames = defaultdict(list)
    for judged in judged_samples:
        frames[judged.sample.source].append(judged)
    on_files = [
        advice
        for camera, own in sorted(frames.items())
        for advice in _on_files(detector, camera, own, live.get(camera, ()))
    ]
    # A face on its side looks tilted or unfamiliar, and advice on that would mislead.
    turned = {advice.cameras[0] for advice in on_files if advice.topic == "rotation"}
    upright = {camera: faces for camera, faces in live.items() if camera not in turned}
    return [
        *_on_attacks(attempts, levels, level),
        *on_files,
        *_on_faces(upright),
        *_on_data(levels[level]),
    ]
