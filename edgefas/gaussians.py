"""Computes the Mahalanobis distances of CA-FAS (Eqs. 3 and 5), on the CPU or on the GPU."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgefas import _cpu
from edgefas._helpers.processor import available_cores
from edgefas.errors import InputError, ModelError
from edgefas.gpu.arrays import DEFAULT_STREAM, DeviceView, is_on_device, view_of
from edgefas.gpu.runtime import cuda, stream_handle

_KERNEL_TYPES = (np.dtype(np.float32), np.dtype(np.float16))


def _parameters(
    means: Any, matrices: Any, name: str, dtype: type[np.floating]
) -> tuple[NDArray[Any], NDArray[Any]]:
    try:
        with np.errstate(over="ignore"):  # What overflows is refused below.
            means, matrices = (
                np.asarray(view_of(part).to_host() if is_on_device(part) else part, dtype)
                for part in (means, matrices)
            )
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"The means and {name} must be arrays of numbers: {error}") from error
    if means.ndim != 2 or means.size == 0 or matrices.shape != (*means.shape, means.shape[1]):
        raise ModelError(
            f"The means must be (K, D) and the {name} (K, D, D), with K and D at least 1; "
            f"these are {means.shape} and {matrices.shape}."
        )
    if not all(np.abs(part).max() <= np.finfo(np.float32).max for part in (means, matrices)):
        raise ModelError(f"The means or {name} hold NaN or infinity. Fit them on finite features.")
    return means, matrices


def whitening_factor(covariance: NDArray[np.float64], index: int = 0) -> NDArray[np.float64]:
    """Factor a covariance's inverse, so that a distance needs only one triangular product.

    Args:
        covariance: A (D, D) matrix.
        index: The number of its Gaussian, for the error's message.

    Returns:
        The lower triangular W for which W^T W is the covariance's inverse.

    Raises:
        ModelError: The covariance is not symmetric and positive definite.
    """
    if np.abs(covariance - covariance.T).max() > 1e-4 * np.abs(covariance).max():
        raise ModelError(f"Covariance {index} is not symmetric, so not positive definite.")
    try:
        lower = np.linalg.cholesky((covariance + covariance.T) / 2)
        # Rounding can leave a singular matrix a tiny positive pivot.
        if (lower.diagonal() ** 2 <= 1e-13 * covariance.diagonal()).any():
            raise np.linalg.LinAlgError
    except np.linalg.LinAlgError:
        raise ModelError(
            f"Covariance {index} is not positive definite. Fit it on more samples than it has "
            "dimensions, or add a small number to its diagonal."
        ) from None
    return np.tril(np.linalg.inv(lower))


class Gaussians:
    """Measures the squared Mahalanobis distance from feature vectors to K Gaussians.

    Features on the host give numpy arrays. Features on the GPU give device arrays, which are
    finished when the call returns or, if a `stream` is given, are queued on that stream.

    Args:
        means: The (K, D) means.
        covariances: The (K, D, D) covariances.

    Attributes:
        means: The (K, D) means, as read-only float32.
        factors: The (K, D, D) whitening factors, as `from_factors` takes them.
        count: K, the number of Gaussians.
        dimension: D, the length of a feature vector.

    Raises:
        ModelError: The shapes disagree, a number is not finite, or a covariance is not positive
            definite.

    Example:
        import numpy as np

        gaussians = edgefas.Gaussians(np.zeros((3, 8)), [np.eye(8)] * 3)
        print(gaussians.distances(np.ones((5, 8), np.float32)))
    """

    def __init__(self, means: ArrayLike, covariances: ArrayLike) -> None:
        centres, matrices = _parameters(means, covariances, "covariances", np.float64)
        self._set(centres, [whitening_factor(c, k) for k, c in enumerate(matrices)])

    @classmethod
    def from_factors(cls, means: ArrayLike, factors: ArrayLike) -> "Gaussians":
        """Make Gaussians from whitening factors in place of covariances.

        Args:
            means: The (K, D) means.
            factors: For each Gaussian, the lower triangular (D, D) matrix W for which the squared
                distance of z is |W (z - mean)|^2.

        Raises:
            ModelError: The shapes disagree, a number is not finite, or a factor is not lower
                triangular with a positive diagonal.

        Example:
            gaussians = edgefas.Gaussians.from_factors([[0, 0]], [[[2, 0], [0, 2]]])
            assert gaussians.distances([[1, 0]]) == 4
        """
        centres, matrices = _parameters(means, factors, "factors", np.float32)
        if np.triu(matrices, 1).any() or (matrices.diagonal(axis1=1, axis2=2) <= 0).any():
            raise ModelError("Each factor must be lower triangular, with a positive diagonal.")
        gaussians = cls.__new__(cls)
        gaussians._set(centres, matrices)
        return gaussians

    def _set(self, means: ArrayLike, factors: ArrayLike) -> None:
        self.means: NDArray[np.float32] = np.array(means, np.float32)
        self.factors: NDArray[np.float32] = np.array(factors, np.float32)
        self.means.flags.writeable = self.factors.flags.writeable = False
        self.count, self.dimension = self.means.shape
        self._on_cpu = _cpu.Mahalanobis(self.means, self.factors, available_cores())

    def __repr__(self) -> str:
        return f"Gaussians(count={self.count}, dimension={self.dimension})"

    @cached_property
    def on_device(self) -> Any:
        """The CUDA kernel with its copy of the means and factors, which the first use uploads.

        Raises:
            BackendError: No GPU can be used.
        """
        return cuda().Mahalanobis(self.means, self.factors, 1)

    def confidence(self, features: Any, *, stream: object = None) -> tuple[Any, Any]:
        """Find the nearest Gaussian to each feature vector.

        Args:
            features: An (N, D) array. On the GPU it must be float32 or float16.
            stream: For device arrays, the CUDA stream to queue the work on.

        Returns:
            Two (N,) arrays: minus the smallest squared distance, and the index of that Gaussian.
            A row with NaN or infinity gets the lowest float32 and the index -1.

        Raises:
            InputError: The features have the wrong shape, type or layout.

        Example:
            gaussians = edgefas.Gaussians([[0], [10]], [[[1]], [[1]]])
            confidence, nearest = gaussians.confidence([[8]])
            assert (confidence[0], nearest[0]) == (-4, 1)
        """
        confidence, nearest, _ = self._score(features, False, stream)
        return confidence, nearest

    def distances(self, features: Any, *, stream: object = None) -> Any:
        """Measure the squared distance from each feature vector to each Gaussian.

        Args:
            features: As for `confidence`.
            stream: As for `confidence`.

        Returns:
            An (N, K) float32 array.

        Raises:
            InputError: The features have the wrong shape, type or layout.

        Example:
            gaussians = edgefas.Gaussians([[0], [10]], [[[1]], [[1]]])
            assert gaussians.distances([[8]]).tolist() == [[64, 4]]
        """
        return self._score(features, True, stream)[2]

    def confidence_into(
        self,
        features: Any,
        confidence: Any,
        nearest: Any,
        distances: Any = None,
        *,
        stream: object = None,
    ) -> None:
        """Do what `confidence` does, but write into the caller's device arrays.

        Allocating the results takes longer than the kernel, so use this in a loop.

        Args:
            features: An (N, D) device array of float32 or float16.
            confidence: A contiguous (N,) float32 device array to fill.
            nearest: A contiguous (N,) int32 device array to fill.
            distances: Optionally, a contiguous (N, K) float32 device array to fill.
            stream: The CUDA stream to queue the work on. Without one, the call waits for the work.

        Raises:
            InputError: An array is not on the GPU, or has the wrong shape, type or layout.

        Example:
            import numpy as np
            from edgefas.gpu.arrays import DeviceView  # Arrays of torch or CuPy work too.

            gaussians = edgefas.Gaussians([[0], [10]], [[[1]], [[1]]])
            features = DeviceView.from_host(np.float32([[8]]))
            confidence, nearest = DeviceView.empty((1,), "f4"), DeviceView.empty((1,), "i4")
            gaussians.confidence_into(features, confidence, nearest)
            assert confidence.to_host() == -4
        """
        handle = stream_handle(stream)
        given = [array for array in (features, confidence, nearest, distances) if array is not None]
        if len(given) < 3 or not all(map(is_on_device, given)):
            raise InputError("confidence_into takes device arrays. For others, call confidence.")
        rows, *outputs = (view_of(array, handle, handle) for array in given)
        for output, (shape, dtype) in zip(outputs, self._outputs(rows), strict=False):
            if output.shape != shape or output.dtype != dtype or not output.is_packed:
                raise InputError(
                    f"An output must be a contiguous {np.dtype(dtype)} array of shape {shape}, "
                    f"not {output.dtype} {output.shape}."
                )
        self._launch(rows, outputs, handle)

    def _score(self, features: Any, with_distances: bool, stream: object) -> tuple[Any, Any, Any]:
        if not isinstance(features, np.ndarray) and is_on_device(features):
            handle = stream_handle(stream)
            rows = view_of(features, handle, handle)
            wanted = self._outputs(rows)[: 2 + with_distances]
            # Stream-ordered memory is freed on its stream, so the results must keep the stream
            # alive. A stream that is given as an integer cannot be kept, and gets ordinary memory.
            order = None if isinstance(stream, int) and stream > 1 else handle or DEFAULT_STREAM
            outputs = [DeviceView.empty(*output, order) for output in wanted]
            self._launch(rows, outputs, handle)
            # The results keep the features alive for as long as the kernel may be reading them.
            # Python frees a tuple from its end, so the memory is freed before the stream.
            outputs = [
                replace(out, stream=handle, owner=(stream, rows, out.owner)) for out in outputs
            ]
            return outputs[0], outputs[1], outputs[-1]
        try:
            array = np.asarray(features)
            if array.dtype not in _KERNEL_TYPES:
                with np.errstate(over="ignore"):
                    array = array.astype(np.float32, casting="same_kind")
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"Features must be an array of real numbers: {error}") from error
        self._check_shape(array.shape)
        return self._on_cpu.score(array if array.flags.carray else array.copy(), with_distances, 0)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2 or shape[1] != self.dimension:
            raise InputError(f"Features must have the shape (N, {self.dimension}), not {shape}.")

    def _outputs(self, rows: DeviceView) -> list[tuple[tuple[int, ...], type]]:
        self._check_shape(rows.shape)
        count = rows.shape[0]
        return [((count,), np.float32), ((count,), np.int32), ((count, self.count), np.float32)]

    def _launch(self, rows: DeviceView, outputs: list[DeviceView], stream: int | None) -> None:
        size = rows.dtype.itemsize
        adjacent = rows.is_packed or rows.strides[1] == size
        if rows.dtype not in _KERNEL_TYPES or not adjacent or rows.strides[0] % size:
            raise InputError(
                "Features on the GPU must be float32 or float16 with contiguous rows; these are "
                f"{rows.dtype} with strides {rows.strides}. Convert them there first."
            )
        self.on_device.score(
            rows.address,
            size == 2,
            rows.shape[0],
            rows.strides[0] // size,
            *[*(output.address for output in outputs), 0][:3],
            0,
            stream or DEFAULT_STREAM,
        )
        if stream is None:
            cuda().synchronize(DEFAULT_STREAM)
