"""Training the locator, from pictures and a YuNet teacher to an INT8 file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from edgefas.data.faces import readable
from edgefas.data.samples import Sample
from edgefas.data.scenes import scene_boxes, scene_samples
from edgefas.errors import InputError
from edgefas.files import atomic_write, check_suffix
from edgefas.graphs.editing import constant, tidy
from edgefas.graphs.quantise import quantise
from edgefas.networks import LOCATOR_OUTPUTS
from edgefas.training.checkpoint import Checkpoint, checkpoint_of
from edgefas.training.export import trace
from edgefas.training.locator.labels import Teacher
from edgefas.training.locator.mosaics import Mosaics
from edgefas.training.locator.network import HEAD_WIDTHS, LocatorLoss, LocatorNetwork
from edgefas.training.loop import fit, is_leader
from edgefas.training.schedule import Schedule

# How often a picture is drawn. True boxes count most; a camera's frames are near-duplicates.
_WITH_BOXES, _SCENE, _FRAME = 1.6, 1.0, 0.3


def _export(network: LocatorNetwork, mosaics: Mosaics) -> bytes:
    model = trace(network, None, LOCATOR_OUTPUTS)
    # The exporter spells each head's shape out in a dozen nodes, which would run on every frame.
    maps = {node.output[0] for node in model.graph.node if node.op_type == "Transpose"}
    reshapes = [
        node for node in model.graph.node if node.op_type == "Reshape" and node.input[0] in maps
    ]
    for node, width in zip(reshapes, HEAD_WIDTHS, strict=True):
        node.input[1] = constant(model.graph, f"cells_of_{width}", np.array([0, -1, width]))
        del node.attribute[:]  # allowzero: our 0 means that the batch is kept
    tidy(model.graph)
    rng = np.random.default_rng(0)
    batches = (np.array([mosaics(rng)[0] for _ in range(8)], np.uint8) for _ in range(24))
    return bytes(quantise(model, batches).SerializeToString())


def train_locator(
    folder: Path,
    frames: Sequence[Sample],
    teacher_file: Path,
    output: Path,
    steps: int,
    start_from: Path | None = None,
) -> None:
    """`frames` adds pictures of attacks, whose faces must be found too. Run again, it resumes."""
    check_suffix(output, ".onnx")
    if output.resolve() == teacher_file.resolve():
        raise InputError(f"{output} is the teacher. Choose another output.")
    teacher, boxes = Teacher(teacher_file), scene_boxes(folder)
    extra = [sample for sample in frames if sample.split in ("train", None) and not sample.is_crop]
    scenes, weights, names = [], [], []
    for samples, weight in ((scene_samples(folder, "train"), _SCENE), (extra, _FRAME)):
        for sample, image in readable(samples, "Labelling"):
            scenes.append(teacher.label(image, boxes.get(sample.path)))
            weights.append(_WITH_BOXES if sample.path in boxes else weight)
            names.append(sample.path.name)
    if not any(scene.sure.any() for scene in scenes):
        raise InputError(f"No face was found in {folder}. Give photographs of people.")

    schedule = Schedule(
        steps=steps,
        batch=16,
        optimizer="adamw",
        learning_rate=2e-3 if start_from else 3e-3,
        weight_decay=0.05,
        warmup_steps=min(300, steps // 2),
    )
    identity = hashlib.sha256(repr((schedule, names, start_from)).encode()).hexdigest()
    torch.manual_seed(schedule.seed)
    model, mosaics = LocatorLoss(), Mosaics(scenes, weights)
    if start_from:
        try:
            model.load_state_dict(Checkpoint.load(start_from).model)
        except RuntimeError as error:
            raise InputError(f"{start_from} is not a locator's checkpoint.") from error
    fit(model, mosaics, schedule, checkpoint_of(output), identity)
    if is_leader():
        graph = _export(model.network, mosaics)
        with atomic_write(output) as file:
            file.write(graph)
