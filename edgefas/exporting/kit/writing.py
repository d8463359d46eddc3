"""Assembles the kit's graphs and its list of settings, and writes them to a folder."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from edgefas._helpers.files import StrPath, atomic_write
from edgefas.bundle import Bundle
from edgefas.errors import InputError
from edgefas.exporting.formulas import BOOL, FLOAT, INT32, UINT8, Graph, Shape, Tensor
from edgefas.exporting.kit import deciding, locating
from edgefas.exporting.kit.deciding import Place, State
from edgefas.exporting.kit.resampling import Picture, Region, cut_views
from edgefas.exporting.standalone import (
    VIEW_NAMES,
    ScoreTensors,
    score_views,
    variants_of,
    view_inputs,
)
from edgefas.graphs.derive import derive, parse
from edgefas.graphs.networks import Variant
from edgefas.graphs.targets import to_signed
from edgefas.graphs.transformer import is_transformer
from edgefas.pipeline.boxes import SCORE
from edgefas.pipeline.locator import Locator, check_min_face_size
from edgefas.pipeline.policy import MIN_FACE_SIZE, Strictness
from edgefas.pipeline.views import Quality

FORMAT_VERSION = 1
_STAGE_FILES = ("first.onnx", "second.onnx")
_STATE, _QUALITY = len(State._fields), len(Quality._fields)


def _in_standard_operators(stored: bytes, variant: Variant) -> onnx.ModelProto:
    """Derive a variant, but leave an INT8 transformer without ONNX Runtime's own operators."""
    model = parse(stored, "The network")
    if variant not in ("int8", "int8-arm") or not is_transformer(model.graph):
        return derive(stored, variant)
    # ONNX Runtime would merge a product and its Add into a float Gemm. It leaves a Sum alone.
    for node in model.graph.node:
        if node.op_type == "Add":
            node.op_type = "Sum"
    if variant == "int8-arm":
        to_signed(model)
    return model


def _found(rows: Tensor, *shape: str) -> dict[str, tuple[Tensor, Shape]]:
    """Split rows of faces into named outputs, whose first axes have this shape."""
    return {
        "box": (rows.then("Slice", [0], [4], [-1]), [*shape, 4]),
        "landmarks": (rows.then("Slice", [4], [SCORE], [-1]), [*shape, 10]),
        "score": (rows.take(SCORE), shape),
    }


@dataclass(frozen=True)
class Kit:
    """A model with its settings, as standard ONNX. docs/onnx-kit.md describes the files.

    Attributes:
        bundle: The model.
        locator: The network that finds faces.
        variant: The precision variant. The default is that of the stored weights.
        min_face_size: As for a Detector.
        strictness: As for a Detector.

    Raises:
        InputError: The model lacks that variant, or `min_face_size` cannot be used.
    """

    bundle: Bundle
    locator: Locator
    variant: Variant | None = None
    min_face_size: float = MIN_FACE_SIZE
    strictness: Strictness = "balanced"

    def __post_init__(self) -> None:
        check_min_face_size(self.min_face_size)
        offered = variants_of(self.bundle)
        if self.variant not in (None, *offered):
            raise InputError(
                f"This model's variants are {', '.join(offered)}, not {self.variant!r}."
            )

    def _variant(self, stage: int) -> Variant:
        """Return a stage's variant. A transformer has none in INT8 for TensorRT, and takes FP16."""
        described = self.bundle.stages[stage].description
        wanted = self.variant or described.precision
        if wanted in variants_of(self.bundle.stages[stage]):
            return wanted
        return "fp16" if wanted == "int8-tensorrt" else described.precision

    def _locator_variant(self) -> Variant:
        return "fp16" if self.variant == "int8-tensorrt" else self.variant or "int8"

    def _score(self, stage: int, pixels: Sequence[Tensor]) -> list[ScoreTensors]:
        model, variant = self.bundle.stages[stage], self._variant(stage)
        return score_views(model, _in_standard_operators(model.network, variant), variant, pixels)

    def _first(self, pixels: Sequence[Tensor], place: Place) -> tuple[State, Tensor]:
        policy = self.bundle.policy(self.min_face_size, self.strictness)
        quality = deciding.measure_quality(pixels[0], place, self.bundle.description.views)
        state = deciding.decide_first(self.bundle, policy, self._score(0, pixels), place, quality)
        return state, quality

    def _second(self, pixels: Sequence[Tensor], place: Place, first: State) -> State:
        policy = self.bundle.stages[1].policy(self.min_face_size, self.strictness)
        return deciding.decide_second(self.bundle, policy, self._score(1, pixels), place, first)

    def settings(self) -> dict[str, Any]:
        """Return the content of kit.json: the names of the codes, and every number in the rules."""
        stages = []
        for index, stage in enumerate(self.bundle.stages):
            described, thresholds = stage.description, {}
            for name, limits in zip(VIEW_NAMES, described.thresholds, strict=False):
                thresholds[name] = limits.model_dump(exclude={"lenient_margin", "strict_margin"})
                if not stage.second:
                    thresholds[name]["live_logit"] = limits.live_logit_at(self.strictness)
            stages.append(
                {
                    "file": _STAGE_FILES[index],
                    "variant": self._variant(index),
                    "views": described.views.model_dump(),
                    "live_gaussians": [g.name for g in described.gaussians if g.live],
                    "thresholds": thresholds,
                }
            )
        return {
            "format_version": FORMAT_VERSION,
            "name": self.bundle.description.name,
            "verdicts": deciding.VERDICTS,
            "reasons": deciding.REASONS,
            "gaussians": deciding.gaussian_names(self.bundle),
            "quality": Quality._fields,
            "strictness": self.strictness,
            "min_face_size": self.min_face_size,
            "locator": {
                "variant": self._locator_variant(),
                "min_score": self.locator.threshold,
                "max_overlap": locating.MAX_OVERLAP,
                "max_inside": locating.MAX_INSIDE,
            },
            "gates": self.bundle.description.gates.model_dump(),
            "stages": stages,
        }

    def _metadata(self) -> dict[str, str]:
        return {"kit": json.dumps(self.settings(), indent=2), "card": self.bundle.card}

    def pipeline(self) -> bytes:
        """Return the graph that goes from a frame to the verdicts of its faces."""
        graph, stages = Graph(), self.bundle.stages
        pixels = graph.input("frame", UINT8, ["height", "width", 3])
        height, width = pixels.then("Shape").to(FLOAT).columns(2)
        frame = Picture(pixels, width, height)
        network = derive(self.locator.network.stored, self._locator_variant())
        faces = locating.find_faces(frame, network, self.locator.threshold, self.min_face_size)
        outputs = _found(faces, "faces")

        def judge_face(index: Tensor, rows: Tensor) -> Sequence[Tensor]:
            box, landmarks = (outputs[name][0].take(index, 0) for name in ("box", "landmarks"))
            place = Place(Region(*box.with_axes(0).columns(4)), width, height)

            def views(stage: int) -> list[Tensor]:
                return cut_views(frame, box, landmarks, stages[stage].description.views)

            first, quality = self._first(views(0), place)
            state = first.pack()
            if self.bundle.second:
                state = graph.branch(
                    first.is_in_doubt(), lambda: self._second(views(1), place, first).pack(), state
                )
            row = state.then("Concat", quality, axis=1)
            return graph.constant(True, BOOL), rows.then("Concat", row, axis=0)

        none = graph.constant(np.zeros((0, _STATE + _QUALITY), np.float32))
        count = faces.then("Shape").take(0)
        (rows,) = graph.loop(count, True, judge_face, (none, ["judged", _STATE + _QUALITY]))
        quality = rows.then("Slice", [_STATE], [_STATE + _QUALITY], [1])
        results = State.unpack(rows).outputs() | outputs
        results["quality"] = quality, ["faces", _QUALITY]
        return graph.finish(results, self._metadata())

    def locator_part(self) -> bytes:
        """Return the locator alone, with its boxes decoded but their overlaps not removed."""
        graph = Graph()
        pixels = graph.input("pixels", UINT8, ["batch", "height", "width", 3])
        network = derive(self.locator.network.stored, self._locator_variant())
        outputs = graph.network(network, {"pixels": pixels})
        cells = locating.decode(outputs, pixels, self.locator.threshold)
        return graph.finish(_found(cells, "batch", "cells"), self._metadata())

    def stage_part(self, stage: int) -> bytes:
        """Return the graph that goes from the views of N faces to their verdicts.

        Args:
            stage: 0 for the first stage, and 1 for the second.
        """
        graph, views = Graph(), self.bundle.stages[stage].description.views
        pixels = view_inputs(graph, views, views.count)
        box = Region(*graph.input("box", FLOAT, ["faces", 4]).columns(4))
        place = Place(box, *graph.input("frame_size", FLOAT, ["faces", 2]).columns(2))
        if stage:
            first = State.unpack(graph.input("state", FLOAT, ["faces", _STATE]))
            return graph.finish(self._second(pixels, place, first).outputs(), self._metadata())
        state, quality = self._first(pixels, place)
        outputs = state.outputs()
        outputs["quality"] = quality, ["faces", _QUALITY]
        if self.bundle.second:
            outputs["needs_second"] = state.is_in_doubt().to(INT32), ["faces"]
            outputs["state"] = state.pack(), ["faces", _STATE]
        return graph.finish(outputs, self._metadata())

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield "pipeline.onnx", self.pipeline()
        yield "locator.onnx", self.locator_part()
        for stage in range(len(self.bundle.stages)):
            yield _STAGE_FILES[stage], self.stage_part(stage)
        metadata = self._metadata()
        yield "card.md", metadata["card"].encode()
        yield "kit.json", metadata["kit"].encode()

    def write(self, folder: StrPath) -> list[Path]:
        """Write the kit, and return the paths of its files. Each appears whole or not at all.

        Args:
            folder: Where the files go. An older kit there is replaced.

        Raises:
            InputError: The folder cannot be written, or holds no kit but a file that would be lost.
            ModelError: A network is not as edgefas writes it.
        """
        files = {Path(folder, name): content for name, content in self._files()}
        # A locator from `train-locator` and a recipe's card may well have the names of our files.
        taken = next((path for path in files if path.exists()), None)
        if taken and not Path(folder, "pipeline.onnx").exists():
            raise InputError(f"{taken} exists and is not part of a kit. Choose another folder.")
        for path, content in files.items():
            with atomic_write(path) as file:
                file.write(content)
        return list(files)
