"""Turning logits into probabilities that held-out patients bear out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tools.learning.bags import Doubles, Ints

_BIAS_PENALTY = 2.0


@dataclass(frozen=True)
class Calibration:
    """A temperature and a bias for each class; the default changes nothing."""

    temperature: float = 1.0
    bias: tuple[float, ...] = (0.0,)

    def probabilities(self, logits: ArrayLike) -> Doubles:
        from scipy.special import softmax

        # In double precision, so that sure cases keep their order.
        return np.asarray(
            softmax(np.asarray(logits, float) / self.temperature + self.bias, axis=-1)
        )


def fit_calibration(logits: ArrayLike, labels: Ints, weights: Doubles) -> Calibration:
    """Fit on held-out cases, whose weights add up to one for each patient."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    values = np.asarray(logits, np.float64)
    values = values - values.mean(axis=1, keepdims=True)
    spread = float(values.std()) or 1.0
    classes = values.shape[1]
    # Platt's soft targets: a few cases that are all right do not prove certainty.
    doubt = 1 / (np.bincount(labels, weights, classes)[labels, None] + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))

    def loss_and_gradient(point: Doubles) -> tuple[float, Doubles]:
        slope, bias = point[0], point[1:]
        fitted = softmax(values / spread * slope + bias, axis=1)
        loss = -weights @ (targets * np.log(fitted + 1e-300)).sum(axis=1)
        excess = weights[:, None] * (fitted - targets)
        gradient = np.r_[(excess * values).sum() / spread, excess.sum(0) + _BIAS_PENALTY * bias]
        return loss + _BIAS_PENALTY * bias @ bias / 2, gradient

    start = np.r_[1.0, np.zeros(classes)]
    bounds = [(1e-3, 1e2)] + [(-10.0, 10.0)] * classes
    slope, *bias = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x.tolist()
    return Calibration(spread / slope, tuple(bias))
