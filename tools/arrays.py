"""The array types that cross module boundaries, and the few operations that all use."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Pixels = NDArray[np.uint8]
"""RGB, as (height, width, 3) or a batch of those."""

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]


def softmax(logits: ArrayLike) -> Floats:
    """Along the last axis."""
    weights = np.exp(logits - np.max(logits, axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)


def unit_rows(vectors: ArrayLike) -> Floats:
    rows = np.asarray(vectors, np.float32)
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-12))


def standardised(values: ArrayLike) -> Floats:
    """With mean 0 and, unless all are equal, deviation 1."""
    centred = np.asarray(values, np.float32) - np.mean(np.asarray(values, np.float32))
    return np.asarray(centred / max(float(centred.std()), 1e-6), np.float32)
