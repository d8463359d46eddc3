"""Implements the GPU peer: a typical TensorRT pipeline that edgefas is timed against.

It runs YuNet and ResNet-18 (224 px) as FP16 engines with pinned buffers. OpenCV and numpy do the
work before, between and after them.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import timm
from numpy.typing import NDArray

from benchmarks.cpu_peer import YUNET, to_onnx
from edgefas.backends.tensorrt.engines import build_plan
from edgefas.backends.tensorrt.library import library, require, runtime
from edgefas.gpu.arrays import DeviceView, pinned_empty
from edgefas.gpu.runtime import cuda
from edgefas.graphs.editing import replace_all
from edgefas.graphs.floats import to_half

_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_WIDTH, _HEIGHT = 640, 384


def _half_plan(model: onnx.ModelProto, shape: tuple[int, int, int, int], sm: int | None) -> bytes:
    """Build an engine that takes FP32 NCHW and computes in FP16."""
    graph = model.graph
    cast = onnx.helper.make_node("Cast", ["pixels"], ["input"], to=onnx.TensorProto.FLOAT)
    replace_all(graph.node, [cast, *graph.node])
    replace_all(
        graph.input, [onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, shape)]
    )
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    to_half(model)
    return build_plan(model.SerializeToString(), [shape], sm)


def build_plans(models: Path, sm: int | None = None) -> tuple[bytes, bytes]:
    """Build the serialised engines of YuNet and ResNet-18.

    Args:
        models: The folder that holds YuNet.
        sm: The GPU to build for, as for `build_plan`.
    """
    # Its weights do not change its speed.
    resnet = onnx.load_model_from_string(to_onnx(timm.create_model("resnet18", num_classes=2), 224))
    return (
        _half_plan(onnx.load(models / YUNET), (1, 3, _HEIGHT, _WIDTH), sm),
        _half_plan(resnet, (1, 3, 224, 224), sm),
    )


class _Engine:
    def __init__(self, plan: bytes) -> None:
        self._stream = cuda().Stream()
        self._engine = runtime(library()).deserialize_cuda_engine(plan)
        self._context = self._engine.create_execution_context()
        self._buffers = {}
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            shape = tuple(self._context.get_tensor_shape(name))
            host, device = pinned_empty(shape, np.float32), DeviceView.empty(shape, np.float32)
            self._buffers[name] = host, device
            self._context.set_tensor_address(name, device.address)
        self._input = self._buffers.pop("pixels")

    def __call__(self, image: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        (host, device), stream, gpu = self._input, self._stream.address, cuda()
        host[0, :, : image.shape[0]] = image.transpose(2, 0, 1)
        host[0, :, image.shape[0] :] = 0
        gpu.copy(device.address, host.ctypes.data, host.nbytes, stream)
        require(self._context.execute_async_v3(stream), "run the peer's engine")
        for host, device in self._buffers.values():
            gpu.copy(host.ctypes.data, device.address, host.nbytes, stream)
        gpu.synchronize(stream)
        return {name: host[0] for name, (host, _) in self._buffers.items()}


class GpuPeer:
    """Finds faces with YuNet, and scores each of them with ResNet-18.

    Args:
        models: The folder that holds YuNet.
    """

    def __init__(self, models: Path) -> None:
        self._yunet, self._resnet = map(_Engine, build_plans(models))

    def __call__(self, frame: NDArray[np.uint8]) -> list[float]:
        """Return each face's live probability.

        Args:
            frame: A BGR frame whose sides are as 16 to 9.
        """
        scale = frame.shape[1] / _WIDTH
        out = self._yunet(cv2.resize(frame, (_WIDTH, 360)))
        boxes, scores = [], []
        for stride in (8, 16, 32):
            score = np.sqrt(out[f"cls_{stride}"] * out[f"obj_{stride}"])[:, 0]
            cells = np.flatnonzero(score > 0.7)
            box = out[f"bbox_{stride}"][cells]
            size = np.exp(box[:, 2:])
            centre = box[:, :2] + np.column_stack(np.divmod(cells, _WIDTH // stride)[::-1])
            boxes += (
                (np.hstack([centre - size / 2, size]) * stride * scale).clip(0).astype(int).tolist()
            )
            scores += score[cells].tolist()
        live = []
        for index in cv2.dnn.NMSBoxes(boxes, scores, 0.7, 0.3):
            x, y, w, h = boxes[index]
            face = cv2.cvtColor(
                cv2.resize(frame[y : y + h, x : x + w], (224, 224)), cv2.COLOR_BGR2RGB
            )
            (logits,) = self._resnet((face.astype(np.float32) / 255 - _MEAN) / _SPREAD).values()
            live.append(float(1 / (1 + np.exp(logits[0] - logits[1]))))
        return live
