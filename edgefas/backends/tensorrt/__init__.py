"""Runs the pipeline on a GPU: the networks as TensorRT engines, the rest in our CUDA kernels."""

from edgefas.backends.tensorrt.backend import TensorRtBackend

__all__ = ["TensorRtBackend"]
