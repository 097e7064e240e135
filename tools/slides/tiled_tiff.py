"""The fast path for SVS and tiled TIFF: stored tiles are decoded once, no larger than needed.

A decoder's shrinks appear as extra pyramid levels, so all geometry stays with `Slide`.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tifffile
from cachetools import LRUCache, cached

from tools.arrays import Pixels, resize
from tools.slides.codecs import FAULTS, SHRINKS, Codec, codec_for
from tools.slides.geometry import LEVEL_TOLERANCE, Box, Level
from tools.slides.sources import PixelSource

_VENDORS = ("aperio", "generic-tiff")
_MAX_TILE_PX = 4096
# A row of tiles across the widest slides, so that reading in file order decodes nothing twice.
_CACHE_BYTES = 160 * 2**20


@dataclass(frozen=True)
class _Plane:
    """A stored level, as decoded at one shrink."""

    stored_level: int
    shrink: int
    level: Level
    tile_width: int
    tile_height: int
    columns: int
    offsets: Sequence[int]
    lengths: Sequence[int]
    codec: Codec


def speed_up(path: Path, source: PixelSource) -> PixelSource:
    """A faster source of the same pixels where there is one, else `source`."""
    if source.layout.vendor not in _VENDORS:
        return source
    try:
        with tifffile.TiffFile(path) as tiff:
            planes = _planes([page.aspage() for page in tiff.pages], source.layout.levels)
    except FAULTS:
        return source
    return TiledTiffSource(path, source, planes) if planes else source


class TiledTiffSource:
    def __init__(self, path: Path, exact: PixelSource, planes: list[_Plane]) -> None:
        self.layout = replace(exact.layout, levels=tuple(plane.level for plane in planes))
        self._exact = exact
        self._planes = planes
        self._file = path.open("rb", buffering=0)
        self._file_lock = threading.Lock()
        self._tiles: LRUCache[object, Pixels] = LRUCache(_CACHE_BYTES, lambda tile: tile.nbytes)
        self._tile = cached(self._tiles, condition=threading.Condition())(self._decode)

    def read(self, level: int, box: Box, size: tuple[int, int]) -> Pixels:
        try:
            return self._assemble(level, box, size)
        except FAULTS:
            # OpenSlide knows how each vendor leaves tiles out, and words the real faults.
            plane = self._planes[level]
            stored = size[0] * plane.shrink, size[1] * plane.shrink
            return resize(self._exact.read(plane.stored_level, box, stored), size)

    def close(self) -> None:
        self._tiles.clear()
        self._file.close()
        self._exact.close()

    def _assemble(self, level: int, box: Box, size: tuple[int, int]) -> Pixels:
        plane = self._planes[level]
        width, height, downsample = plane.level
        wanted = Box(round(box.x / downsample), round(box.y / downsample), *size)
        inside = wanted.intersection(Box(0, 0, width, height))
        pixels = np.empty((size[1], size[0], 3), np.uint8)
        if inside != wanted:
            pixels[:] = self.layout.background
        if inside.area:
            columns = _spans(inside.x, inside.width, plane.tile_width, wanted.x)
            for row, rows, to_rows in _spans(inside.y, inside.height, plane.tile_height, wanted.y):
                for column, part, to_part in columns:
                    tile = self._tile(level, row * plane.columns + column)
                    pixels[to_rows, to_part] = tile[rows, part]
        return pixels

    def _decode(self, level: int, index: int) -> Pixels:
        plane = self._planes[level]
        with self._file_lock:
            self._file.seek(plane.offsets[index])
            data = self._file.read(min(plane.lengths[index], 4 * _MAX_TILE_PX**2))
        tile = plane.codec.decode(data, plane.shrink)
        if tile.shape != (plane.tile_height, plane.tile_width, 3):
            raise ValueError("the tile is not of the stated size")
        return tile


def _spans(start: int, length: int, tile_px: int, origin: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each tile's index, the part of it needed, and where that part goes."""
    spans = []
    for index in range(start // tile_px, (start + length - 1) // tile_px + 1):
        corner = index * tile_px
        first, last = max(start, corner), min(start + length, corner + tile_px)
        spans.append(
            (index, slice(first - corner, last - corner), slice(first - origin, last - origin))
        )
    return spans


def _planes(pages: Sequence[tifffile.TiffPage], levels: Sequence[Level]) -> list[_Plane]:
    """Empty unless every level can take the fast path."""
    planes = []
    for index, level in enumerate(levels):
        matches = [p for p in pages if p.is_tiled and (p.imagewidth, p.imagelength) == level[:2]]
        if len(matches) != 1 or not (codec := codec_for(page := matches[0])):
            return []
        tile = page.tilewidth, page.tilelength
        if max(tile) > _MAX_TILE_PX or any(side % SHRINKS[-1] for side in tile):
            return []
        coarser = levels[index + 1].downsample if index + 1 < len(levels) else float("inf")
        planes += [
            _Plane(
                index,
                shrink,
                Level(
                    -(-level.width // shrink), -(-level.height // shrink), level.downsample * shrink
                ),
                tile[0] // shrink,
                tile[1] // shrink,
                -(-level.width // tile[0]),
                page.dataoffsets,
                page.databytecounts,
                codec,
            )
            for shrink in codec.shrinks
            if shrink == 1 or level.downsample * shrink * (1 + LEVEL_TOLERANCE) < coarser
        ]
    return planes
