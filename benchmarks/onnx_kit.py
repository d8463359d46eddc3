"""Compares the ONNX kit's verdicts and CPU time with a Detector's, on real cameras' frames."""

import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import typer
from numpy.typing import NDArray

import edgefas
from edgefas.data.media import read_sample
from edgefas.data.samples import spread_over
from edgefas.data.sources import load_samples
from edgefas.exporting.kit.deciding import REASONS, VERDICTS
from edgefas.exporting.kit.writing import Kit
from edgefas.pipeline.views import Views

import onnxruntime  # isort: skip


def _session(graph: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options)


def _with_opencv(
    frame: NDArray[np.uint8], box: NDArray[np.float32], views: Views
) -> dict[str, Any]:
    """Cut the views as a program with its own scaler would: on whole pixels, by cv2.resize."""
    size = np.array(frame.shape[1::-1], np.float32)
    inputs: dict[str, Any] = {"box": box[None], "frame_size": size[None]}
    sides = box[2:], (views.context or 1) * np.sqrt(box[2:].prod())
    for name, side in zip(("face", "context")[: views.count], sides, strict=False):
        corners = box[:2] + box[2:] / 2 + np.array([[-0.5], [0.5]]) * side
        (left, top), (right, bottom) = corners.clip(0, size).round().astype(int)
        how = cv2.INTER_AREA if right - left > views.size else cv2.INTER_LINEAR
        inputs[name] = cv2.resize(
            frame[top:bottom, left:right], (views.size,) * 2, interpolation=how
        )[None]
    return inputs


def main(
    manifests: list[Path],
    model: Annotated[Path | None, typer.Option(help="By default, the starter.")] = None,
    frames: Annotated[int, typer.Option(help="How many, spread over cameras and labels.")] = 280,
    split: str = "test",
) -> None:
    """Print how many faces get the Detector's verdict and reason, and each one that does not."""
    samples = [s for s in load_samples(manifests) if s.split == split and not s.is_crop]
    samples = spread_over(samples, frames)
    detector = edgefas.Detector(model, "cpu", threads=1)
    kit, stages = Kit(detector.bundle, detector.locator), detector.bundle.stages
    pipeline = _session(kit.pipeline())
    parts = [_session(kit.stage_part(stage)) for stage in range(len(stages))]

    def by_parts(frame: NDArray[np.uint8], box: NDArray[np.float32]) -> tuple[int, int]:
        inputs = _with_opencv(frame, box, stages[0].description.views)
        names = [output.name for output in parts[0].get_outputs()]
        found = dict(zip(names, parts[0].run(None, inputs), strict=True))
        if found.get("needs_second"):
            inputs = _with_opencv(frame, box, stages[1].description.views)
            codes = parts[1].run(["verdict", "reason"], inputs | {"state": found["state"]})
            return codes[0][0], codes[1][0]
        return found["verdict"][0], found["reason"][0]

    counts, seconds = Counter[str](), np.zeros(2)
    errors: list[list[tuple[float, float]]] = [[] for _ in stages]
    for sample in samples:
        frame = np.ascontiguousarray(read_sample(sample))
        start = time.process_time()
        faces = detector.predict(frame)
        middle = time.process_time()
        rows = pipeline.run(["verdict", "reason", "live_probability", "box"], {"frame": frame})
        seconds += middle - start, time.process_time() - middle
        counts["frames with as many faces"] += len(faces) == len(rows[0])
        judged = zip(faces, detector.scores(frame), *rows, strict=False)
        for face, scores, verdict, reason, probability, box in judged:
            counts.update(["faces", f"faces called {face.verdict}"])
            error = abs(probability - face.live_probability), abs(box - face.box).max()
            errors[bool(scores.second)].append(error)
            for name, codes in (("pipeline", (verdict, reason)), ("parts", by_parts(frame, box))):
                theirs = VERDICTS[codes[0]], REASONS[codes[1]]
                counts[f"same verdict, {name}"] += theirs[0] == face.verdict
                counts[f"same verdict and reason, {name}"] += theirs == (face.verdict, face.reason)
                if theirs != (face.verdict, face.reason):
                    ours = f"{face.reason or face.verdict} at {face.live_probability:.3f}"
                    print(name, sample.source, sample.label, theirs[1] or theirs[0], "not", ours)
    print(f"{len(samples)} frames of {len({sample.source for sample in samples})} cameras")
    for name, count in sorted(counts.items()):
        print(f"{name}: {count}")
    for stage, found in enumerate(errors, 1):
        of_probability, of_box = np.max([(0, 0), *found], 0)
        print(f"Stage {stage} decided {len(found)} faces.", end=" ")
        print(f"Largest errors: probability {of_probability:.5f}, box {of_box:.5f} px")
    print("CPU ms a frame, Detector and pipeline:", (1000 * seconds / len(samples)).round(1))


if __name__ == "__main__":
    typer.run(main)
