"""Builds the CPU pipeline that edgefas is compared with: YuNet, and then two MiniFASNets.

YuNet runs on OpenCV, and the MiniFASNets on ONNX Runtime.
"""

import importlib
import itertools
import warnings
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from benchmarks.race import race
from edgefas._helpers.processor import available_cores
from edgefas.pipeline.locator import plan_canvas
from edgefas.pipeline.policy import MIN_FACE_SIZE

YUNET = "face_detection_yunet_2023mar.onnx"
MINIFASNETS = {
    "2.7_80x80_MiniFASNetV2.pth": ("MiniFASNetV2", 2.7),
    "4_0_0_80x80_MiniFASNetV1SE.pth": ("MiniFASNetV1SE", 4.0),
}


def to_onnx(network: torch.nn.Module, size: int) -> bytes:
    """Export `network` for any batch of pictures that are `size` pixels square."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(2, 3, size, size),)
        program = torch.onnx.export(
            network.eval(),
            example,
            input_names=["input"],
            dynamic_shapes=[{0: "batch"}],
            verbose=False,
        )
    assert program is not None
    return bytes(program.model_proto.SerializeToString())


@cache
def _minifasnet(path: Path) -> bytes:
    classes = importlib.import_module("deepface.models.spoofing.pytorch.FasNetBackbone")
    network = getattr(classes, MINIFASNETS[path.name][0])(conv6_kernel=(5, 5))
    weights = torch.load(path, map_location="cpu", weights_only=True)
    network.load_state_dict(
        {name.removeprefix("module."): value for name, value in weights.items()}
    )
    return to_onnx(network, 80)


def search_size(frame: NDArray[np.uint8]) -> tuple[int, int]:
    """Return the finest size at which edgefas searches `frame`, so that a peer does the same."""
    return plan_canvas(frame.shape[1], frame.shape[0], MIN_FACE_SIZE).levels[0][1:]


class CpuPeer:
    """The pipeline to compare with. All of a frame's faces go through each network as one batch.

    Args:
        models: The folder with YuNet and both MiniFASNets.
        threads: The number of ONNX Runtime's threads.
        opencv_threads: The number of OpenCV's threads.
        spin: Whether ONNX Runtime's threads keep spinning between runs.
    """

    def __init__(self, models: Path, threads: int, opencv_threads: int, spin: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "0" if spin else "1")
        self._networks = [
            (onnxruntime.InferenceSession(_minifasnet(models / name), options), scale)
            for name, (_, scale) in MINIFASNETS.items()
        ]
        self._yunet = cv2.FaceDetectorYN.create(str(models / YUNET), "", (32, 32), 0.7)
        self._crop = importlib.import_module("deepface.models.spoofing.FasNetUtils").crop
        self._opencv_threads = opencv_threads

    def __call__(self, frame: NDArray[np.uint8]) -> list[float]:
        """Return the live probability of each face in `frame`."""
        if cv2.getNumThreads() != self._opencv_threads:
            cv2.setNumThreads(self._opencv_threads)
        size = search_size(frame)
        self._yunet.setInputSize(size)
        faces = self._yunet.detect(cv2.resize(frame, size))[1]
        if faces is None:
            return []
        boxes = (faces[:, :4] * (frame.shape[1] / size[0])).astype(int).tolist()
        live = np.zeros(len(boxes))
        for network, scale in self._networks:
            crops = np.array([self._crop(frame, box, scale, 80, 80) for box in boxes])
            odds = np.exp(
                network.run(None, {"input": crops.transpose(0, 3, 1, 2).astype(np.float32)})[0]
            )
            live += odds[:, 1] / odds.sum(1) / 2
        return list(live)


def fastest_peer(models: Path, frame: NDArray[np.uint8]) -> CpuPeer:
    """Build the peer from the folder `models`, with the threads that are fastest on `frame`."""
    threads = sorted({1, min(available_cores(), 4), available_cores()})
    setups = itertools.product(threads, threads, (True, False))
    peers = {str(setup): CpuPeer(models, *setup) for setup in setups}
    times = race({name: partial(peer, frame) for name, peer in peers.items()}, 0, rounds=2)
    return peers[min(times, key=lambda name: times[name].median)]
