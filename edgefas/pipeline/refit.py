"""Applies what a calibration has added to a network's live logits.

A refit is a linear function of each view's features, w . z + b. It is kept out of the ONNX graph,
so a calibrated bundle shares its sessions and TensorRT engines with the model that it came from.
A back end returns no features, but it does return distances, and two distances give the product:
|z + u|^2 - |z - u|^2 = 4 u . z. So the back ends score two more Gaussians, at -u and u.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgefas.gaussians import Gaussians
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT
from edgefas.pipeline.scores import ViewScores

_REACH = 16
"""The length of u, which is about that of a feature vector. The difference is then exact enough."""


@dataclass(frozen=True)
class Refit:
    """A change to each view's live logit. It never changes the mask head.

    Attributes:
        numbers: (V, D + 1), with each view's weights and then its bias.
    """

    numbers: NDArray[np.float32]

    def _added(
        self, heads: NDArray[np.float32], products: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        heads = heads.copy()
        columns = LOGIT, CONTEXT_LOGIT if heads.shape[2] > CONTEXT_LOGIT else LOGIT
        for view in range(heads.shape[1]):
            heads[:, view, columns[view]] += products[:, view] + self.numbers[view, -1]
        return heads

    def heads(
        self, heads: NDArray[np.float32], features: NDArray[np.floating]
    ) -> NDArray[np.float32]:
        """Apply the refit where the features are at hand.

        Args:
            heads: The network's (N, views, head width) outputs.
            features: Its (N, views, D) features.

        Returns:
            A copy of `heads` with the refitted live logits.
        """
        weights = self.numbers[: features.shape[1], :-1]
        return self._added(heads, np.einsum("nvd,vd->nv", features, weights))

    def with_pair(self, gaussians: Gaussians, view: int) -> Gaussians:
        """Append the two Gaussians from whose distances `read_pair` finds the refit.

        Args:
            gaussians: One view's Gaussians.
            view: That view.

        Returns:
            What a back end scores in that view.
        """
        weights = self.numbers[view, :-1]
        u = weights * (_REACH / (np.linalg.norm(weights) or 1))
        identity = np.eye(gaussians.dimension)
        return Gaussians.from_factors(
            [*gaussians.means, -u, u], [*gaussians.factors, identity, identity]
        )

    def read_pair(self, view_scores: ViewScores) -> ViewScores:
        """Apply the refit to a back end's scores.

        Args:
            view_scores: Scores against the Gaussians of `with_pair`.

        Returns:
            The scores with refitted logits, and without the pair's distances.
        """
        distances = view_scores.distances
        scales = np.linalg.norm(self.numbers[:, :-1], axis=1) / np.float32(4 * _REACH)
        with np.errstate(all="ignore"):  # The policy refuses a logit that is not finite.
            heads = self._added(
                view_scores.heads, (distances[..., -2] - distances[..., -1]) * scales
            )
        return view_scores._replace(heads=heads, distances=distances[..., :-2])
