"""OpenCV's shape operations, on boolean masks."""

import cv2
import numpy as np
from numpy.typing import NDArray

from tools.arrays import Mask


def dilated(mask: Mask, radius_px: int) -> Mask:
    return _apply(cv2.MORPH_DILATE, mask, radius_px)


def opened(mask: Mask, radius_px: int) -> Mask:
    """Without whatever is too thin to hold a square of this radius."""
    return _apply(cv2.MORPH_OPEN, mask, radius_px)


def closed(mask: Mask, radius_px: int) -> Mask:
    """With gaps of up to twice this radius bridged."""
    return _apply(cv2.MORPH_CLOSE, mask, radius_px)


def pieces(mask: Mask) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Each pixel's piece, 0 outside the mask, and per piece: x, y, width, height, area."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return np.asarray(labels, np.int32), np.asarray(stats, np.int32)


def _apply(operation: int, mask: Mask, radius_px: int) -> Mask:
    square = np.ones((2 * radius_px + 1,) * 2, np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), operation, square).view(np.bool_)
