"""An overview's colours, measured against the slide's own glass."""

from dataclasses import dataclass

import cv2
import numpy as np

from tools.arrays import Floats, Mask, Pixels

_GLASS_MIN_LEVEL = 170
_GLASS_MAX_ROUGHNESS = 2.0
_GLASS_MIN_SHARE = 0.01
_GLASS_MAX_TINT = 25
# A camera's white balance can leave glass far bluer; stained tissue is never that smooth and blue.
_GLASS_MAX_BLUE_TINT = 60
# Beside pure white, a stronger tint than this is likelier pale tissue than glass.
_GLASS_MAX_TINT_BESIDE_WHITE = 10


@dataclass(frozen=True)
class Colours:
    """Per pixel, after the glass has been made white."""

    half_hue: Pixels
    """Half degrees, as OpenCV keeps them in a byte."""
    saturation: Pixels
    brightness: Pixels
    chroma: Pixels
    """The brightest channel less the darkest: 0 for glass, dust and shadows."""
    roughness: Floats
    """The standard deviation of grey nearby: tissue is rough; glass and ink are smooth."""

    def hue_between(self, start_deg: int, end_deg: int) -> Mask:
        """Going up the colour wheel, through red at 360 if need be."""
        after, before = self.half_hue >= start_deg // 2, self.half_hue <= end_deg // 2
        return after & before if start_deg <= end_deg else after | before


def measure_colours(overview: Pixels) -> Colours:
    grey = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY)
    mean = cv2.boxFilter(grey, cv2.CV_32F, (3, 3))
    variance = cv2.sqrBoxFilter(grey, cv2.CV_32F, (3, 3)) - mean * mean
    roughness = np.sqrt(np.maximum(variance, 0), dtype=np.float32)

    glass = _glass_colour(overview[::3, ::3], roughness[::3, ::3])
    balanced = cv2.transform(overview, np.diag(255 / glass))
    hue, saturation, brightness = (
        np.asarray(channel, np.uint8)
        for channel in cv2.split(cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV))
    )
    chroma = np.asarray(cv2.multiply(saturation, brightness, scale=1 / 255), np.uint8)
    return Colours(hue, saturation, brightness, chroma, roughness)


def _glass_colour(pixels: Pixels, roughness: Floats) -> Floats:
    flat = pixels[roughness < _GLASS_MAX_ROUGHNESS]
    darkest, tint = flat.min(axis=1), np.ptp(flat, axis=1)
    enough = _GLASS_MIN_SHARE * roughness.size
    white = darkest >= 254  # scanners fill what they skipped with pure white
    max_tint = _GLASS_MAX_TINT_BESIDE_WHITE if white.sum() > enough else _GLASS_MAX_TINT
    is_sky_blue = (flat[:, 0] < flat[:, 1]) & (flat[:, 1] < flat[:, 2]) & (flat[:, 2] > 220)
    is_clear = (tint <= max_tint) | is_sky_blue & (tint <= _GLASS_MAX_BLUE_TINT)
    glass = flat[~white & (darkest > _GLASS_MIN_LEVEL) & is_clear]
    if len(glass) <= max(enough, white.sum() / 20):
        return np.full(3, 255, np.float32)
    return np.asarray(np.median(glass, axis=0), np.float32)
