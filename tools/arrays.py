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


def log_sigmoid(logits: ArrayLike) -> Floats:
    return np.asarray(-np.logaddexp(0, np.negative(logits)), np.float32)


def sigmoid(logits: ArrayLike) -> Floats:
    return np.exp(log_sigmoid(logits))


def unit_rows(vectors: ArrayLike) -> Floats:
    rows = np.asarray(vectors, np.float32)
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-12))


def standardised(values: ArrayLike) -> Floats:
    """With mean 0 and, unless all are equal, deviation 1."""
    centred = np.asarray(values, np.float32) - np.mean(np.asarray(values, np.float32))
    return np.asarray(centred / max(float(centred.std()), 1e-6), np.float32)


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """To (width, height)."""
    if pixels.shape[1::-1] == size:
        return pixels
    import cv2

    # Area averaging is right for real reductions, but blurs and is slow for slight ones.
    method = cv2.INTER_AREA if pixels.shape[1] > 1.1 * size[0] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=method), np.uint8)
