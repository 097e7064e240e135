"""Decoding one stored tile, shrunk inside the decoder, where that costs least."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import simplejpeg
import tifffile

from tools.arrays import Pixels
from tools.slides.jpeg2000 import can_shrink, decode_jpeg_2000

SHRINKS = (1, 2, 4, 8)
FAULTS = (OSError, RuntimeError, ValueError, SyntaxError, IndexError)

_START = b"\xff\xd8"
# Adobe's segment; the last byte, added below, says whether the channels are RGB or YCbCr.
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_TRANSFORMS = {tifffile.PHOTOMETRIC.RGB: b"\x00", tifffile.PHOTOMETRIC.YCBCR: b"\x01"}
_MAX_HEADER_BYTES = 4096


class Codec(NamedTuple):
    decode: Callable[[bytes, int], Pixels]
    """From a tile's bytes and one of `shrinks` to RGB."""
    shrinks: tuple[int, ...]


def codec_for(page: tifffile.TiffPage) -> Codec | None:
    """None where this page needs OpenSlide."""
    if (page.samplesperpixel, page.bitspersample, page.planarconfig) != (3, 8, 1):
        return None
    if page.compression == tifffile.COMPRESSION.JPEG and page.photometric in _TRANSFORMS:
        tables = (page.jpegtables or b"")[2:-2]
        header = _START + _ADOBE + _TRANSFORMS[tifffile.PHOTOMETRIC(page.photometric)] + tables
        return Codec(partial(_jpeg, header, page.tilewidth, page.tilelength), SHRINKS)
    is_ycbcr = page.compression == tifffile.COMPRESSION.APERIO_JP2000_YCBC
    if is_ycbcr or page.compression == tifffile.COMPRESSION.APERIO_JP2000_RGB:
        page.parent.filehandle.seek(max(page.dataoffsets))  # a tile that is left out has none
        start = page.parent.filehandle.read(_MAX_HEADER_BYTES)
        shrinks = tuple(shrink for shrink in SHRINKS if can_shrink(start, shrink))
        return Codec(partial(decode_jpeg_2000, is_ycbcr=is_ycbcr), shrinks)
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
