"""A slide as square JPEG tiles, at downsamples of 1, 2, 4 and so on."""

from math import ceil
from threading import Lock

import imagecodecs

from tools.arrays import Pixels, resize
from tools.slides.geometry import Box
from tools.slides.slide import Slide
from tools.viewer.run_files import NotFoundError

TILE_PX = 256
JPEG_QUALITY = 85
_OVERVIEW_MAX_PX = 2048


class Pyramid:
    """Levels count as in Deep Zoom: 0 is one pixel, and the last is the scan itself."""

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        longest_px = max(slide.bounds.width, slide.bounds.height)
        self.top_level = (longest_px - 1).bit_length()
        self._overview_level = min(self.top_level, (_OVERVIEW_MAX_PX - 1).bit_length())
        self._overviews: dict[int, Pixels] = {}
        self._lock = Lock()

    def size(self, level: int) -> tuple[int, int]:
        downsample, bounds = self._downsample(level), self.slide.bounds
        return ceil(bounds.width / downsample), ceil(bounds.height / downsample)

    def tile(self, level: int, column: int, row: int) -> bytes:
        if not 0 <= level <= self.top_level:
            raise NotFoundError("The slide has no such level.")
        part = Box(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX)
        part = part.intersection(Box(0, 0, *self.size(level)))
        if not part.area:
            raise NotFoundError("The slide has no such tile.")
        if level <= self._overview_level:
            pixels = self._overview(level)[part.y : part.bottom, part.x : part.right]
        else:
            x, y, width, height = (value * self._downsample(level) for value in part)
            box = Box(self.slide.bounds.x + x, self.slide.bounds.y + y, width, height)
            pixels = self.slide.read_sized(box, (part.width, part.height))
        return jpeg(self.slide.for_display(pixels))

    def _downsample(self, level: int) -> int:
        return 1 << (self.top_level - level)

    def _overview(self, level: int) -> Pixels:
        """Each coarse level would read the whole slide again, so they share one reading."""
        with self._lock:
            if not self._overviews:
                size = self.size(self._overview_level)
                pixels = self.slide.read_overview(self.slide.bounds, size)
                for each in range(self._overview_level, -1, -1):
                    pixels = self._overviews[each] = resize(pixels, self.size(each))
        return self._overviews[level]


def jpeg(pixels: Pixels) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(pixels.copy(order="C"), level=JPEG_QUALITY))
