"""Decoding a JPEG 2000 tile without its finest resolutions.

OpenJPEG can skip them, but no binding offers that while letting other threads run. So the header
(ITU-T T.800, annex A) is edited to describe a smaller picture. The coarse resolutions' packets
come first, and a decoder that expects no more leaves the rest unread.
"""

import struct
from collections.abc import Callable

import cv2
import imagecodecs
import numpy as np

from tools.arrays import Pixels

_SIZ, _COD, _QCD, _COM, _SOT, _SOD = 0xFF51, 0xFF52, 0xFF5C, 0xFF64, 0xFF90, 0xFF93
_BY_LAYER, _BY_RESOLUTION = 0, (1, 2)
_BYTES_PER_BAND = (1, 0, 2)  # by quantisation style; the second derives all bands from the first
_SOT_BYTES = 12
_CHROMA_STEPS = slice(46, 48)
_YCBCR_TO_RGB = np.array(
    [[1, 0, 1.402, -179.456], [1, -0.344136, -0.714136, 135.458816], [1, 1.772, 0, -226.816]]
)
# A wavelet's coarse pixel sits on the corner of the block that it stands for, and is sharper than
# the block's mean. These take it to that mean; they are least-squares fits on a scanned slide.
_TO_BLOCK_MEANS = {
    2: np.array([0.014, -0.107, 0.884, 0.259, -0.050], np.float32),
    4: np.array([0.042, -0.158, 0.785, 0.419, -0.088], np.float32),
    8: np.array([0.017, -0.112, 0.679, 0.506, -0.090], np.float32),
}


def decode_jpeg_2000(data: bytes, shrink: int, *, is_ycbcr: bool) -> Pixels:
    if shrink > 1:
        data = _without_finest(data, shrink.bit_length() - 1)
    pixels = imagecodecs.jpeg2k_decode(data)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise ValueError("the tile is not 8-bit colour")
    if is_ycbcr and data[_CHROMA_STEPS] == b"\x01\x01":  # imagecodecs converts subsampled ones
        pixels = cv2.transform(pixels, _YCBCR_TO_RGB)
    if shrink > 1:
        pixels = cv2.sepFilter2D(pixels, -1, _TO_BLOCK_MEANS[shrink], _TO_BLOCK_MEANS[shrink])
    return np.asarray(pixels, np.uint8)


def can_shrink(data: bytes, shrink: int) -> bool:
    try:
        _without_finest(data, shrink.bit_length() - 1)
    except ValueError:
        return shrink == 1
    return True


def _without_finest(data: bytes, count: int) -> bytes:
    parts, at = [data[:2]], 2
    try:
        while (marker := int.from_bytes(data[at : at + 2])) != _SOT:
            end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
            body = _EDITS[marker](data[at + 4 : end], count)
            parts.append(struct.pack(">HH", marker, len(body) + 2) + body)
            at = end
    except (LookupError, struct.error):
        raise ValueError("the header is damaged, or has a segment that is not handled") from None
    if int.from_bytes(data[at + _SOT_BYTES : at + _SOT_BYTES + 2]) != _SOD:
        raise ValueError("the tile has a header of its own")
    return b"".join([*parts, data[at:]])


def _size(body: bytes, count: int) -> bytes:
    width, height, x, y, tile_width, tile_height = struct.unpack_from(">6I", body, 2)
    if x or y or tile_width < width or tile_height < height:
        raise ValueError("the codestream is not one tile at the origin")
    size = -(-width >> count), -(-height >> count)
    return body[:2] + struct.pack(">6I", *size, 0, 0, *size) + body[26:]


def _coding(body: bytes, count: int) -> bytes:
    style, order, layers, _, levels = struct.unpack_from(">BBHBB", body)
    if levels < count or not (order in _BY_RESOLUTION or (order, layers) == (_BY_LAYER, 1)):
        raise ValueError("the coarse resolutions do not come first")
    precinct_bytes = count if style & 1 else 0
    return body[:5] + bytes([levels - count]) + body[6 : len(body) - precinct_bytes]


def _quantisation(body: bytes, count: int) -> bytes:
    return body[: len(body) - 3 * count * _BYTES_PER_BAND[body[0] & 0x1F]]


_EDITS: dict[int, Callable[[bytes, int], bytes]] = {
    _SIZ: _size,
    _COD: _coding,
    _QCD: _quantisation,
    _COM: lambda body, count: body,
}
