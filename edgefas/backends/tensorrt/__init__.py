"""The GPU back end: TensorRT engines between our CUDA kernels."""

from edgefas.backends.tensorrt.backend import TensorRtBackend

__all__ = ["TensorRtBackend"]
