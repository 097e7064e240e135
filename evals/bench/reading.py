"""Tiles a second: our reader beside OpenSlide and fastslide, on the same boxes and threads."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import openslide

from evals.bench_slides import Shape, bench_slide
from tools.arrays import Pixels, resize
from tools.machine import usable_cpus
from tools.slides.geometry import Box, Level, best_level
from tools.slides.scale import magnification
from tools.slides.slide import open_slide
from tools.slides.tiles import plan_tiles, read_batches
from tools.slides.tissue import find_tissue

SHAPES = (
    Shape(24_003, 18_002),
    Shape(12_003, 9_002, mpp=0.5, tile_px=256),
    Shape(24_003, 18_002, tile_px=256, codec="jpeg2000"),
)
_TILE_PX, _BATCH = 224, 64
_MAX_TILES = {"jpeg": 600, "jpeg2000": 100}
_REPEATS = 3
_PEER_CACHE_BYTES = 2**29

_Reader = Callable[[Path, Sequence[Box]], None]


def reading_rows(folder: Path) -> Iterator[list[str]]:
    """Each timing opens the slide anew, so that no decoded tile is left from the last."""
    readers: dict[str, _Reader] = {"ours": _ours, "OpenSlide": _openslide}
    if find_spec("fastslide"):
        readers["fastslide"] = _fastslide
    yield ["Slide", "Scale", *(f"{name}, tiles/s" for name in readers), "Ours ÷ best peer"]
    for shape in SHAPES:
        path = bench_slide(shape, folder)
        with open_slide(path) as slide:
            tissue = find_tissue(slide)
        for mpp in (0.5, 1.0, 2.0):
            boxes = plan_tiles(tissue, mpp, _TILE_PX)[: _MAX_TILES[shape.codec]]
            seconds = [
                [_seconds(r, path, boxes) for r in readers.values()] for _ in range(_REPEATS)
            ]
            rates = len(boxes) / np.min(seconds, axis=0)
            ratio = rates[0] / rates[1:].max()
            yield [str(shape), magnification(mpp), *(f"{r:.0f}" for r in rates), f"{ratio:.1f}"]


def _seconds(reader: _Reader, path: Path, boxes: Sequence[Box]) -> float:
    started = time.perf_counter()
    reader(path, boxes)
    return time.perf_counter() - started


def _ours(path: Path, boxes: Sequence[Box]) -> None:
    with open_slide(path) as slide:
        for _ in read_batches(slide, boxes, _TILE_PX, _BATCH):
            pass


def _openslide(path: Path, boxes: Sequence[Box]) -> None:
    with openslide.OpenSlide(path) as slide:
        slide.set_cache(openslide.OpenSlideCache(_PEER_CACHE_BYTES))

        def read(box: Box, level: int, side: int) -> Pixels:
            return np.asarray(slide.read_region(box[:2], level, (side, side)).convert("RGB"))

        _on_threads(read, slide.level_downsamples, boxes)


def _fastslide(path: Path, boxes: Sequence[Box]) -> None:
    import fastslide

    slide: Any = fastslide.FastSlide.from_file_path(str(path), cache=_PEER_CACHE_BYTES)

    def read(box: Box, level: int, side: int) -> Pixels:
        corner = tuple(round(at / slide.level_downsamples[level]) for at in box[:2])
        return np.asarray(slide.read_region(corner, level, (side, side)).numpy())

    with slide:
        _on_threads(read, slide.level_downsamples, boxes)


def _on_threads(
    read: Callable[[Box, int, int], Pixels], downsamples: Sequence[float], boxes: Sequence[Box]
) -> None:
    """The peers get our choice of level and our resizing."""
    level = best_level([Level(0, 0, each) for each in downsamples], boxes[0].width / _TILE_PX)
    side = round(boxes[0].width / downsamples[level])
    with ThreadPoolExecutor(usable_cpus()) as threads:
        for start in range(0, len(boxes), _BATCH):
            tiles = threads.map(
                lambda box: resize(read(box, level, side), (_TILE_PX, _TILE_PX)),
                boxes[start : start + _BATCH],
            )
            np.stack(list(tiles))
