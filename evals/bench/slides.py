"""Slides shaped like TCGA's, for timing: the skin sample's tissue, repeated over an oval."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from evals.pyramids import GLASS, Codec, encode_tile, write_pyramid
from tools.arrays import Pixels, resize
from tools.files import cache_folder
from tools.slides.geometry import Box
from tools.slides.sample import fetch_sample
from tools.slides.slide import open_slide

_DENSE_CORNER = 900, 2000
_OVAL_SHARE = 0.9


@dataclass(frozen=True)
class Shape:
    """Sizes that the downsamples do not divide make those fractional, as on real slides."""

    width: int
    height: int
    mpp: float = 0.25
    tile_px: int = 240
    codec: Codec = "jpeg"

    def __str__(self) -> str:
        return f"{self.codec}-{10 / self.mpp:g}x-{self.tile_px}px-{self.width}x{self.height}"


SMALL, FULL_SIZE = Shape(24_003, 18_002), Shape(100_003, 60_002)


def bench_slide(shape: Shape, folder: Path) -> Path:
    """Made on first use."""
    path = folder / f"{shape}.svs"
    if path.exists():
        return path
    side = shape.tile_px
    pattern = _pattern(shape)

    @cache
    def pattern_at(downsample: int) -> Pixels:
        return resize(pattern, (len(pattern) // downsample,) * 2)

    @cache
    def encoded(downsample: int, x: int, y: int, on_oval: bytes) -> bytes:
        steps = np.arange(side)
        pixels = pattern_at(downsample).take(y + steps, 0, mode="wrap")
        pixels = pixels.take(x + steps, 1, mode="wrap")
        stored = steps * downsample // side
        pixels[~np.frombuffer(on_oval, bool).reshape(downsample, -1)[np.ix_(stored, stored)]] = (
            GLASS
        )
        return encode_tile(pixels, shape.codec)

    def encoded_tile(downsample: int, x: int, y: int) -> bytes:
        # The oval follows level 0's tiles, so that few distinct tiles need encoding.
        centres = (np.arange(downsample) + 0.5) * side
        across = 2 * (x * downsample + centres) / shape.width - 1
        down = 2 * (y * downsample + centres) / shape.height - 1
        on_oval = np.hypot(across, down[:, None]) < _OVAL_SHARE
        period = len(pattern) // downsample
        return encoded(downsample, x % period, y % period, on_oval.tobytes())

    size = shape.width, shape.height
    write_pyramid(path, size, shape.mpp, encoded_tile, tile_px=side, codec=shape.codec)
    return path


def _pattern(shape: Shape) -> Pixels:
    """A square of tissue, mirrored so that it repeats with no seam."""
    half_px = round(shape.tile_px / shape.mpp)
    with open_slide(fetch_sample(cache_folder() / "samples")) as sample:
        side = round(half_px * shape.mpp / sample.mpp)
        quarter = sample.read_sized(Box(*_DENSE_CORNER, side, side), (half_px, half_px))
    return np.pad(quarter, [(0, half_px), (0, half_px), (0, 0)], "symmetric")
