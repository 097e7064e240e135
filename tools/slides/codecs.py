"""Decoding one stored tile, shrunk inside the decoder, where that costs least."""

from collections.abc import Callable
from functools import partial
from io import BytesIO

import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from PIL import Image

from tools.arrays import Pixels

Decoder = Callable[[bytes, int], Pixels]
"""From a tile's bytes and a shrink of 1, 2, 4 or 8 to RGB."""

SHRINKS = (1, 2, 4, 8)
FAULTS = (OSError, RuntimeError, ValueError, SyntaxError, IndexError)

_START = b"\xff\xd8"
# Adobe's segment; the last byte, added below, says whether the channels are RGB or YCbCr.
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_TRANSFORMS = {tifffile.PHOTOMETRIC.RGB: b"\x00", tifffile.PHOTOMETRIC.YCBCR: b"\x01"}
_CHROMA_STEPS = slice(46, 48)  # of the second component, in a JPEG 2000 codestream's header


def decoder_for(page: tifffile.TiffPage) -> Decoder | None:
    """None where this page needs OpenSlide."""
    if (page.samplesperpixel, page.bitspersample, page.planarconfig) != (3, 8, 1):
        return None
    if page.compression == tifffile.COMPRESSION.JPEG and page.photometric in _TRANSFORMS:
        tables = (page.jpegtables or b"")[2:-2]
        header = _START + _ADOBE + _TRANSFORMS[tifffile.PHOTOMETRIC(page.photometric)] + tables
        return partial(_jpeg, header, page.tilewidth, page.tilelength)
    if page.compression == tifffile.COMPRESSION.APERIO_JP2000_RGB:
        return _jpeg_2000
    if page.compression == tifffile.COMPRESSION.APERIO_JP2000_YCBC:
        return _jpeg_2000_ycbcr
    return None


def _jpeg(header: bytes, width: int, height: int, data: bytes, shrink: int) -> Pixels:
    # The TIFF's own tag names the colour space; a tile's segments are often absent or wrong.
    start = len(_START)
    while data[start] == 0xFF and 0xE0 <= data[start + 1] <= 0xEF:
        start += 2 + int.from_bytes(data[start + 2 : start + 4])
    pixels: Pixels = simplejpeg.decode_jpeg(
        header + data[start:], min_width=width // shrink, min_height=height // shrink
    )
    return pixels


def _jpeg_2000(data: bytes, shrink: int) -> Pixels:
    # imagecodecs lets other threads run, but only Pillow can skip the finer resolutions.
    if shrink == 1 and not _is_subsampled(data):
        return np.asarray(imagecodecs.jpeg2k_decode(data), np.uint8)
    with Image.open(BytesIO(data), formats=["JPEG2000"]) as tile:
        tile.reduce = shrink.bit_length() - 1  # type: ignore[method-assign, assignment]
        tile.load()
        return np.asarray(tile)


def _jpeg_2000_ycbcr(data: bytes, shrink: int) -> Pixels:
    pixels = _jpeg_2000(data, shrink)
    if _is_subsampled(data):  # Pillow has taken that as the sign to convert
        return pixels
    return np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels).convert("RGB"))


def _is_subsampled(data: bytes) -> bool:
    return data[_CHROMA_STEPS] != b"\x01\x01"
