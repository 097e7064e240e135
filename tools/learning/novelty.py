"""How unlike the training slides a slide is: a Mahalanobis distance to the nearest class."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tools.arrays import Floats
from tools.learning.bags import Doubles, Ints, Names

FALSE_ALARM_RATE = 0.02
_MAX_SLIDES = 1000
_MAX_AXES = 128
_SHRINKAGE = 0.5
_FOLDS = 5
_FEW_SLIDES_MARGIN = 1.5


@dataclass(frozen=True)
class Novelty:
    centres: Floats
    """One row per class."""
    axes: Floats
    """Directions in which slides vary, each scaled by the share of distance that it forgives."""
    limit: float = 1.0

    def scores(self, vectors: Floats) -> Doubles:
        """Above 1 for a slide that is further out than nearly every held-out one."""
        gaps = np.asarray(vectors, np.float64)[:, None] - self.centres
        squared = (gaps**2).sum(axis=-1) - ((gaps @ self.axes.T) ** 2).sum(axis=-1)
        return np.asarray(np.sqrt(squared.min(axis=1).clip(min=0)) / self.limit)

    def arrays(self) -> dict[str, Floats]:
        """For a safetensors file."""
        limit = np.array([self.limit], np.float32)
        return {"centres": self.centres, "axes": self.axes, "limit": limit}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Floats]) -> Self:
        return cls(arrays["centres"], arrays["axes"], float(arrays["limit"][0]))


def fit_novelty(vectors: Floats, labels: Ints, patients: Names) -> Novelty:
    """Fit on one vector per slide. The limit comes from patients left out of the fit in turn."""
    # Classes take turns, so that the sample keeps a rare one.
    order = np.random.default_rng(0).permutation(len(labels))
    turns = np.empty(len(labels))
    for label in np.unique(labels):
        turns[order[labels[order] == label]] = np.arange((labels == label).sum())
    rows = np.argsort(turns, kind="stable")[:_MAX_SLIDES]
    vectors, labels = vectors[rows], labels[rows]
    folds = np.unique(patients[rows], return_inverse=True)[1] % _FOLDS
    held_out = np.sort(
        np.concatenate(
            [
                _shape(vectors[folds != fold], labels[folds != fold]).scores(vectors[folds == fold])
                for fold in np.unique(folds)
            ]
        )
    )
    rank = math.ceil((len(held_out) + 1) * (1 - FALSE_ALARM_RATE))
    limit = held_out[rank - 1] if rank <= len(held_out) else held_out[-1] * _FEW_SLIDES_MARGIN
    return replace(_shape(vectors, labels), limit=float(np.float32(max(limit, 1e-6))))


def _shape(vectors: Floats, labels: Ints) -> Novelty:
    classes, index = np.unique(labels, return_inverse=True)
    centres = np.stack([vectors[labels == label].mean(axis=0) for label in classes])
    _, lengths, axes = np.linalg.svd(vectors - centres[index], full_matrices=False)
    variances = lengths[:_MAX_AXES] ** 2
    floor = _SHRINKAGE * (lengths**2).sum() / min(vectors.shape) + 1e-12
    forgiven = np.sqrt(variances / (variances + floor))[:, None] * axes[:_MAX_AXES]
    return Novelty(centres, np.ascontiguousarray(forgiven, np.float32))
