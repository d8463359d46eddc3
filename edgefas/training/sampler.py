"""Draws augmented views of faces for training.

Live faces and attacks are drawn equally often, and small sources more often than their size alone
would give.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefas.augmentation import camera
from edgefas.augmentation.patches import Patch
from edgefas.augmentation.synthetic import SYNTHETIC_LABELS, recapture
from edgefas.data.faces import LocatedFace
from edgefas.data.media import read_sample
from edgefas.data.samples import LIVE, UNKNOWN_ATTACK
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.views import Quality
from edgefas.training import variety
from edgefas.training.classes import Classes
from edgefas.training.recipe import Recipe

_CACHE_BYTES = 3 << 30
_MIN_FACE_SIZE = 44
_USUAL_CONTEXT = 2.6
_SYNTHETIC = "synthetic"
MASK = "mask"


class Example(NamedTuple):
    """One augmented view, and what training needs to know about it.

    Attributes:
        pixels: The view, as uint8 BGR.
        view: 0 for the face's own view, 1 for the view with its surroundings.
        live: Whether it shows a live face.
        gaussian: The index of its Gaussian, or NEAREST_ATTACK.
        is_mask: Whether it shows a mask attack.
    """

    pixels: NDArray[np.uint8]
    view: int
    live: bool
    gaussian: int
    is_mask: bool
    detail_lost: float
    """How much detail the blur, the noise and the shrinking destroyed, from 0 to 1."""
    face: int
    """The index of the face that it was made from."""


def _emphasis(patch: Patch) -> float:
    """Return a weight from 1 to 3 that is high for dark faces, of which data sets have few."""
    return float(np.interp(patch.around(0).image.mean(), (60, 110), (3, 1)))


class _Pool:
    """Draws from a set of faces, with a weight for each source, label and material.

    A source with four times the faces, or 32 times the people, is drawn twice as often. Within a
    source, faces are drawn in proportion to their emphasis.
    """

    def __init__(
        self, faces: Sequence[LocatedFace], members: list[int], emphasis: Sequence[float]
    ) -> None:
        samples = [faces[index].sample for index in members]
        kinds = [(sample.source, sample.label, sample.material) for sample in samples]
        counts = Counter(kinds)
        people, totals = defaultdict(set), defaultdict[object, float](float)
        for kind, sample, index in zip(kinds, samples, members, strict=True):
            people[kind].add(sample.subject if sample.has_subject else "")
            totals[kind] += emphasis[index]
        shares = {k: counts[k] ** 0.5 * len(people[k]) ** 0.2 / totals[k] for k in counts}
        self.members = members
        self._edges = np.cumsum(
            [shares[kind] * emphasis[index] for kind, index in zip(kinds, members, strict=True)]
        )

    def draw(self, rng: np.random.Generator) -> int:
        return self.members[self._edges.searchsorted(rng.random() * self._edges[-1])]


class Sampler:
    """Makes training examples from faces. Calling it draws one.

    Args:
        faces: The training split, with live faces and attacks for every view.
        recipe: Gives the views, the augmentations and the assignment to Gaussians.

    Attributes:
        classes: The Gaussians that the examples belong to.
    """

    def __init__(self, faces: Sequence[LocatedFace], recipe: Recipe) -> None:
        self._faces, self._views, self._augment = faces, recipe.views, recipe.augment
        self._gates = recipe.gates
        # A wider context view has room for edges that lie farther from the face.
        self._reach = max(((recipe.views.context or 1) - 1) / (_USUAL_CONTEXT - 1), 1)
        # The cache is filled before training. Patches allocated between steps would fragment the
        # heap, so that freed activations stay resident, and each loader process would make a copy.
        self._cache: list[Patch] = []
        free_bytes = _CACHE_BYTES
        while free_bytes > 0 and len(self._cache) < len(faces):
            self._cache.append(self._patch(len(self._cache)))
            free_bytes -= self._cache[-1].image.nbytes
        emphasis = [1.0] * len(faces)
        if recipe.augment.variety:
            emphasis[: len(self._cache)] = map(_emphasis, self._cache)
        self._pools: dict[tuple[int, bool], _Pool] = {}
        for view in range(recipe.views.count):
            for live in (True, False):
                members = [
                    index
                    for index, face in enumerate(faces)
                    if face.views > view and (face.sample.label == LIVE) == live
                ]
                self._pools[view, live] = _Pool(faces, members, emphasis)
        kinds = {(face.sample.label, face.sample.source) for face in faces}
        if any(recipe.augment.synthetic[: recipe.views.count]):
            kinds |= {(label, _SYNTHETIC) for label in SYNTHETIC_LABELS}
        self.classes = Classes.of(recipe.ca_fas.assignment, kinds)

    def _margin(self, view: int) -> float:
        """Return the margin around a face, in face sizes, that lets a view turn and shift."""
        return (self._views.context or 1) * 0.62 - 0.45 if view else 0.35

    def _patch(self, index: int) -> Patch:
        if index < len(self._cache):
            return self._cache[index]
        face = self._faces[index]
        patch = Patch(read_sample(face.sample), face.row).around(
            self._margin(self._views.count - 1)
        )
        patch = patch.at_most(1.5 * self._views.size)
        return Patch(patch.image.copy(), patch.face)  # a slice would keep the whole frame alive

    def _background(self, rng: np.random.Generator) -> Patch:
        """Draw a live face's patch, whose surroundings serve as a background."""
        return self._patch(self._pools[self._views.count - 1, True].draw(rng))

    def _reframed(self, patch: Patch, view: int, rng: np.random.Generator) -> Patch:
        """Change the tilt and the framing, and jitter the box as a locator does."""
        if self._augment.variety and rng.random() < 0.14:
            patch = patch.turned(rng.uniform(-38, 38))
        elif rng.random() < 0.5:
            patch = patch.turned(rng.normal(0, 7))
        if self._augment.variety and rng.random() < 0.1:
            patch = patch.squeezed(camera.log_uniform(rng, 0.45, 1.7))
        if view and rng.random() < 0.45:  # the frame ends near the face, hiding an attack's edges
            patch = patch.around(rng.uniform(0.1, 1.1 * self._reach, 4))
        face = patch.face.copy()
        face[2:4] *= np.exp(rng.normal(0, 0.13 if view else 0.07) + rng.normal(0, 0.04, 2))
        face[:2] = patch.centre + rng.normal(0, 0.04, 2) * patch.face[2:4] - face[2:4] / 2
        return Patch(patch.image, face)

    def _with_variety(self, patch: Patch, view: int, label: str, rng: np.random.Generator) -> Patch:
        """Paint other clothes, surroundings and light. This comes before any synthetic attack."""
        if view and label == LIVE and rng.random() < 0.25:
            patch = variety.other_surroundings(patch, self._background(rng), rng)
        if view and rng.random() < 0.04:
            patch = variety.phone_beside_head(patch, self._background(rng).image, rng)
        if view and rng.random() < 0.1:
            patch = variety.striped_clothes(patch, rng)
        if view and rng.random() < 0.1:
            patch = variety.frame_behind_head(patch, rng)
        if label != MASK and rng.random() < 0.04:
            patch = variety.medical_mask(patch, rng)
        return variety.side_light(patch, rng) if rng.random() < 0.22 else patch

    def batches(self, count: int, size: int = 16, seed: int = 0) -> Iterator[Example]:
        """Yield the same examples at every call, in batches in which each field is an array.

        Args:
            count: The number of examples. It is rounded up to whole batches.
            size: The number of examples in a batch.
            seed: Another seed gives other examples.
        """
        rng = np.random.default_rng(seed)
        for _ in range(0, count, size):
            columns: Any = zip(*(self(rng) for _ in range(size)), strict=True)
            yield Example._make(map(np.array, columns))

    def __call__(self, rng: np.random.Generator) -> Example:
        """Draw one example, which depends on the state of `rng` alone."""
        view = int(self._views.count > 1 and rng.random() < 0.48)
        live = bool(rng.random() < 0.5)
        example, quality = self._draw(view, live, rng)
        # The gates keep such a face from ever being judged, so it would teach nothing of use.
        if quality.brightness < self._gates.min_brightness or quality.glare > self._gates.max_glare:
            example, _ = self._draw(view, live, rng)
        return example

    def _draw(self, view: int, live: bool, rng: np.random.Generator) -> tuple[Example, Quality]:
        augment, size = self._augment, self._views.size
        synthetic = not live and rng.random() < augment.synthetic[view]
        index = self._pools[view, live or synthetic].draw(rng)
        label, source = self._faces[index].sample.label, self._faces[index].sample.source
        patch = self._patch(index)
        if not (live or view) and rng.random() < augment.no_face:
            patch, label, source = (
                self._background(rng).beside_face(rng),
                UNKNOWN_ATTACK,
                _SYNTHETIC,
            )

        patch = patch.around(self._margin(view))
        # Replayed faces are smaller than live ones, and size must not become the cue.
        face_size = size * (0.6 if view else 1.5)
        if augment.camera and rng.random() < 0.6:
            face_size = min(
                face_size, camera.log_uniform(rng, min(_MIN_FACE_SIZE, size / 2), size * 1.1)
            )
        patch = patch.at_most(face_size)
        if augment.variety:
            patch = self._with_variety(patch, view, label, rng)
        if augment.hands and rng.random() < augment.hands:
            patch = variety.raised_hand(patch, rng)
        if synthetic:
            label, source = str(rng.choice(SYNTHETIC_LABELS, p=(0.3, 0.7))), _SYNTHETIC
            reach = self._reach if rng.random() >= augment.no_edge else None
            patch = recapture(patch, label, self._background(rng).image, reach, rng)
        if rng.random() < 0.5:
            patch = patch.mirrored()
        if augment.camera:
            patch = self._reframed(patch, view, rng)
        image = patch.image
        if augment.camera:
            image = camera.expose(camera.veil(image, rng) if rng.random() < 0.28 else image, rng)
        if augment.variety and rng.random() < 0.04:
            image = camera.infrared(image, rng)
        degraded = (
            camera.degrade(image, rng, patch.face_size / 110) if augment.low_quality else image
        )
        (cleans, _), (views, (quality,)) = (
            self._views.cut(as_frame(picture), patch.face[None]) for picture in (image, degraded)
        )
        clean, pixels = cleans[view, 0], views[view, 0]
        resolution = min(patch.face_size * ((self._views.context or 1) if view else 1) / size, 1)
        kept = resolution * max(1 - camera.detail_lost(clean, pixels), 0)
        gaussian = self.classes.index(label, source)
        example = Example(pixels, view, live, gaussian, label == MASK, 1 - kept, index)
        return example, Quality(*quality)
