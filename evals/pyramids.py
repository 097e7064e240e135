"""Writing made-up slides in Aperio's layout."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from tools.arrays import Pixels
from tools.files import replacing

Codec = Literal["jpeg", "jpeg2000"]

GLASS = (243, 242, 244)
_JPEG_QUALITY = 80
_JPEG_2000_PSNR_DB = 40
_COMPRESSIONS = {
    "jpeg": tifffile.COMPRESSION.JPEG,
    "jpeg2000": tifffile.COMPRESSION.APERIO_JP2000_YCBC,
}


def encode_tile(pixels: Pixels, codec: Codec) -> bytes:
    """As TCGA's scanners do: JPEG in RGB, or JPEG 2000 in YCbCr."""
    pixels = np.ascontiguousarray(pixels)
    if codec == "jpeg":
        return bytes(
            imagecodecs.jpeg8_encode(pixels, _JPEG_QUALITY, colorspace="rgb", outcolorspace="rgb")
        )
    ycbcr = np.asarray(Image.fromarray(pixels).convert("YCbCr"))
    return bytes(
        imagecodecs.jpeg2k_encode(
            ycbcr, _JPEG_2000_PSNR_DB, codecformat="j2k", mct=False, reversible=False
        )
    )


def write_pyramid(
    path: Path,
    size: tuple[int, int],
    mpp: float,
    encoded_tile: Callable[[int, int, int], bytes],
    *,
    tile_px: int,
    codec: Codec = "jpeg",
    downsamples: Sequence[int] = (1, 4, 16),
) -> None:
    """`encoded_tile` takes a downsample and a corner in that level's pixels."""
    description = (
        f"Aperio Image Library\n{size[0]}x{size[1]} mosaic: real tissue, made-up arrangement"
        f"|AppMag = {10 / mpp:g}|MPP = {mpp}"
    )

    def tiles(downsample: int, width: int, height: int) -> Iterable[bytes]:
        for y in range(0, height, tile_px):
            for x in range(0, width, tile_px):
                yield encoded_tile(downsample, x, y)

    with replacing(path) as scratch, tifffile.TiffWriter(scratch, bigtiff=True) as tiff:
        for downsample in downsamples:
            width, height = size[0] // downsample, size[1] // downsample
            tiff.write(
                iter(tiles(downsample, width, height)),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(tile_px, tile_px),
                photometric="rgb",
                compression=_COMPRESSIONS[codec],
                compressionargs={"outcolorspace": "rgb"} if codec == "jpeg" else None,
                description=description,
                metadata=None,
            )
