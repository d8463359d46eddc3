"""Trains the locator on pictures with a YuNet teacher, and writes it as an INT8 file."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from edgefas._helpers.files import atomic_write, check_suffix
from edgefas.data.faces import readable
from edgefas.data.samples import Sample
from edgefas.data.scenes import scene_boxes, scene_samples
from edgefas.errors import InputError
from edgefas.exporting.quantise import quantise
from edgefas.graphs.editing import constant, tidy
from edgefas.graphs.networks import LOCATOR_OUTPUTS, Network
from edgefas.pipeline.locator import Locator
from edgefas.training.checkpoint import Checkpoint, checkpoint_of
from edgefas.training.export import trace
from edgefas.training.locator.distillation import TeacherFeatures
from edgefas.training.locator.labels import Labeller
from edgefas.training.locator.loss import LocatorLoss
from edgefas.training.locator.mosaics import Mosaics
from edgefas.training.locator.network import OPTIONAL_BLOCK, LocatorNetwork
from edgefas.training.locator.restore import restore_network
from edgefas.training.locator.scene import Scene
from edgefas.training.locator.targets import cell_targets
from edgefas.training.loop import fit, is_leader
from edgefas.training.schedule import Schedule

# How often a picture is drawn. True boxes count most; a camera's frames are near-duplicates.
_WITH_BOXES, _SCENE, _FRAME = 1.8, 1.0, 0.3


def _example_pixels(mosaics: Mosaics, count: int) -> NDArray[np.uint8]:
    rng = np.random.default_rng(0)
    return np.array([mosaics(rng)[0] for _ in range(count)], np.uint8)


def _draw(
    mosaics: Mosaics, teacher: TeacherFeatures, rng: np.random.Generator
) -> tuple[NDArray[np.generic], ...]:
    """Draw one example for `LocatorLoss`. The teacher sees it before it is degraded."""
    image, scene = mosaics(rng)
    return (image, *cell_targets(scene), *teacher(scene.image, rng))


def _export(network: LocatorNetwork, mosaics: Mosaics) -> bytes:
    model = trace(network, None, LOCATOR_OUTPUTS)
    # The exporter spells each head's shape out in a dozen nodes, which would run on every frame.
    maps = {node.output[0] for node in model.graph.node if node.op_type == "Transpose"}
    reshapes = [
        node for node in model.graph.node if node.op_type == "Reshape" and node.input[0] in maps
    ]
    # The heads come in no fixed order, so each one's width is read from its weights.
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    heads = {node.input[0]: node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    for node in reshapes:
        width = weights[heads[node.output[0]]].dims[0]
        node.input[1] = constant(model.graph, f"cells_of_{width}", np.array([0, -1, width]))
        del node.attribute[:]  # Without allowzero, the 0 keeps the batch size.
    tidy(model.graph)
    batches = np.split(_example_pixels(mosaics, 192), 24)
    return bytes(quantise(model, batches).SerializeToString())


def _label(
    folder: Path, frames: Sequence[Sample], teacher: Locator
) -> tuple[list[Scene], list[float], list[str]]:
    """Return the labelled training pictures, their weights and their names."""
    labeller, boxes = Labeller(teacher), scene_boxes(folder)
    extra = [sample for sample in frames if sample.split in ("train", None) and not sample.is_crop]
    scenes, weights, names = [], [], []
    for samples, weight in ((scene_samples(folder, "train"), _SCENE), (extra, _FRAME)):
        for sample, image in readable(samples, "Labelling"):
            scenes.append(labeller.label(image, boxes.get(sample.path)))
            weights.append(_WITH_BOXES if sample.path in boxes else weight)
            names.append(sample.path.name)
    if not any(scene.sure.any() for scene in scenes):
        raise InputError(f"No face was found in {folder}. Give photographs of people.")
    return scenes, weights, names


def _load_start(path: Path) -> Locator:
    """Load an exported locator, or the network in a run's checkpoint."""
    if path.suffix.lower() == ".onnx":
        return Locator.load(path)
    model = LocatorLoss()
    try:
        missing, _ = model.load_state_dict(Checkpoint.load(path).model, strict=False)
    except RuntimeError as error:
        raise InputError(f"{path} is not a locator's checkpoint.") from error
    if any(name.startswith("network.") and OPTIONAL_BLOCK not in name for name in missing):
        raise InputError(f"{path} is not a locator's checkpoint.")
    graph = trace(model.network, None, LOCATOR_OUTPUTS).SerializeToString()
    return Locator(Network(graph, LOCATOR_OUTPUTS), threshold=0)


def train_locator(
    folder: Path,
    frames: Sequence[Sample],
    teacher_file: Path,
    output: Path,
    steps: int,
    start_from: Path | None = None,
) -> None:
    """Train a face locator and write it in INT8. The same call again resumes an interrupted run.

    Args:
        folder: Everyday photographs, perhaps with a boxes.csv.
        frames: Anti-spoofing data. Its training frames are added, since the faces of attacks must
            be found too.
        teacher_file: A YuNet. It labels the pictures, and its features are distilled.
        output: The ONNX file to write. The checkpoint is kept beside it.
        steps: How many batches of 16 mosaics to train on.
        start_from: An earlier locator to continue from: its ONNX file or its checkpoint.

    Raises:
        InputError: No picture shows a face, `output` is one of the inputs, or `start_from` is not
            a locator of ours.
        ModelError: The teacher or `start_from` cannot be read as a locator.
    """
    check_suffix(output, ".onnx")
    for role, path in (("the teacher", teacher_file), ("the locator to start from", start_from)):
        if path and output.resolve() == path.resolve():
            raise InputError(f"{output} is {role}. Choose another output.")
    teacher = Locator.load(teacher_file)
    features, start = TeacherFeatures(teacher), _load_start(start_from) if start_from else None
    scenes, weights, names = _label(folder, frames, teacher)

    schedule = Schedule(
        steps=steps,
        batch=16,
        optimizer="muon",
        learning_rate=2e-3 if start else 3e-3,
        weight_decay=0.08,
        warmup_steps=min(150, steps // 2),
    )
    identity = hashlib.sha256(repr((schedule, names, start_from)).encode()).hexdigest()
    torch.manual_seed(schedule.seed)
    model, mosaics = LocatorLoss(), Mosaics(scenes, weights, start)
    if start:
        restore_network(model.network, start, torch.from_numpy(_example_pixels(mosaics, 64)))
    fit(model, partial(_draw, mosaics, features), schedule, checkpoint_of(output), identity)
    if is_leader():
        graph = _export(model.network, mosaics)
        with atomic_write(output) as file:
            file.write(graph)
