"""Teaches the locator to predict the teacher's last feature maps (feature distillation).

YuNet has seen far more faces than our data holds. Its features pass on some of that knowledge, and
say much more about a picture than a few boxes do.
"""

from functools import cached_property

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edgefas.augmentation.camera import Image
from edgefas.backends.session import Session
from edgefas.errors import ModelError
from edgefas.graphs.editing import replace_all, tidy
from edgefas.graphs.networks import Network
from edgefas.pipeline.locator import Locator
from edgefas.training.locator.network import HEAD_WIDTHS, STRIDES

_TEACHER_WIDTH = 64
_CELLS = (96, 64, 24)
"""How many cells of each stride are compared in a picture."""


def _head_input(graph: onnx.GraphProto, output: str) -> str:
    """Return the name of the feature map that a YuNet's convolutional head turns into `output`."""
    makers = {node.output[0]: node for node in graph.node}
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    name, width = output, None
    while name in makers and makers[name].op_type != "Relu":
        node = makers[name]
        name, width = node.input[0], shapes[node.input[1]][1] if node.op_type == "Conv" else None
    if width != _TEACHER_WIDTH:
        raise ModelError("The teacher is not a YuNet. Give a YuNet ONNX file.")
    return name


class TeacherFeatures:
    """Reads the feature maps that a YuNet's heads are given.

    Args:
        teacher: A YuNet.

    Raises:
        ModelError: The locator is not a YuNet.
    """

    def __init__(self, teacher: Locator) -> None:
        model = onnx.load_from_string(teacher.network.graph("fp32"))
        scores = [f"obj_{stride}" for stride in STRIDES]
        names = (*scores, *(_head_input(model.graph, score) for score in scores))
        replace_all(model.graph.output, [onnx.ValueInfoProto(name=name) for name in names])
        tidy(model.graph)
        self._network = Network(model.SerializeToString(), names)

    @cached_property
    def _session(self) -> Session:
        # It is opened on first use, so each of the data loader's processes has its own.
        return Session(self._network, "fp32", threads=1)

    def __call__(
        self, image: Image, rng: np.random.Generator
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Pick the cells that look most like a face to the teacher, and some others at random.

        Args:
            image: The picture, uint8 BGR.
            rng: The source of the random choice.

        Returns:
            The index of each cell within its stride, and the teacher's features there.
        """
        outputs = self._session(image[None])
        cells, features = [], []
        for count, score, level in zip(_CELLS, outputs[:3], outputs[3:], strict=True):
            priority = (score.ravel() + 1e-3) * rng.random(score.size) ** 3
            cells.append(np.argpartition(-priority, count)[:count])
            features.append(level.reshape(_TEACHER_WIDTH, -1)[:, cells[-1]].T)
        return np.concatenate(cells), np.concatenate(features)


class DistillationLoss(nn.Module):
    """The squared error of a linear map from our features to the teacher's standardised ones."""

    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(width, _TEACHER_WIDTH) for width in HEAD_WIDTHS)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)  # a random map would disturb a trained network

    def forward(self, maps: list[Tensor], cells: Tensor, features: Tensor) -> Tensor:
        """Compare our feature `maps` with the `cells` and `features` of `TeacherFeatures`."""
        errors = []
        for project, level, chosen, wanted in zip(
            self.projections, maps, cells.split(_CELLS, 1), features.split(_CELLS, 1), strict=True
        ):
            found = project(level.gather(1, chosen[..., None].expand(-1, -1, level.shape[2])))
            centred = wanted - wanted.mean((0, 1))
            errors.append((found - centred / centred.std().clamp(min=1e-6)).square().mean())
        return torch.stack(errors).mean()
