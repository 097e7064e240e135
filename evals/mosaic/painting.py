"""One mosaic's pixels."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from evals.mosaic.sources import Groups
from evals.pyramids import GLASS
from tools.arrays import Pixels
from tools.errors import InputError

_TILE_AREA_PX = 224**2
_TILES_PER_TERRITORY, _MIN_TERRITORIES = 60, 3
_MIN_TILES_PER_SOURCE = 8
_MARGIN_PX = (40, 264)


@dataclass(frozen=True)
class Mosaic:
    pixels: Pixels
    tissue: shapely.Polygon
    lesion: shapely.Geometry | None


def paint_mosaic(
    background: Groups,
    lesion: Groups | None,
    tissue_tiles: int,
    lesion_share: float,
    random: np.random.Generator,
) -> Mosaic:
    """`tissue_tiles` is the tissue's area, in tiles of 224 px."""
    tissue = _blob(tissue_tiles * _TILE_AREA_PX, random)
    corner = random.integers(*_MARGIN_PX, size=2) - tissue.bounds[:2]
    tissue = affinity.translate(tissue, *corner)
    width, height = (tissue.bounds[2:] + random.integers(*_MARGIN_PX, size=2)).astype(int)
    pixels = np.full((height, width, 3), GLASS, np.uint8)

    count = max(_MIN_TERRITORIES, tissue_tiles // _TILES_PER_TERRITORY)
    seeds = shapely.MultiPoint([_point_in(tissue, random) for _ in range(count)])
    for territory in shapely.voronoi_polygons(seeds, extend_to=tissue).geoms:
        _fill(pixels, territory & tissue, background, random)
    # Every slide has two lesion-shaped patches, so that an outline or a change of stain is no clue.
    for groups in (background, lesion or background):
        patch = _patch_in(tissue, lesion_share, random)
        _fill(pixels, patch, groups, random)
    return Mosaic(pixels, tissue, patch if lesion else None)


def _blob(area_px: float, random: np.random.Generator) -> shapely.Polygon:
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    waves = sum(
        random.normal(0, 0.25 / order) * np.cos(order * angles + random.uniform(0, 2 * np.pi))
        for order in range(2, 9)
    )
    shape = shapely.Polygon((np.exp(waves) * [np.cos(angles), np.sin(angles)]).T)
    factor = np.sqrt(area_px / shape.area)
    return affinity.scale(shape, factor, factor, origin=(0, 0))


def _point_in(area: shapely.Polygon, random: np.random.Generator) -> tuple[float, float]:
    while True:
        x, y = random.uniform(area.bounds[:2], area.bounds[2:])
        if shapely.contains_xy(area, x, y):
            return x, y


def _patch_in(
    tissue: shapely.Polygon, share: float, random: np.random.Generator
) -> shapely.Geometry:
    """Wholly inside the tissue if it can be, and else as nearly as possible."""
    shape = _blob(share * tissue.area, random)
    tries = [affinity.translate(shape, *_point_in(tissue, random)) & tissue for _ in range(30)]
    return max(tries, key=lambda patch: round(patch.area))


def _fill(
    pixels: Pixels, area: shapely.Geometry, groups: Groups, random: np.random.Generator
) -> None:
    """Lay one source's tiles like bricks, each row at its own offset."""
    paths: list[Path] = []
    for index in random.permutation(len(groups)):
        if len(paths) < _MIN_TILES_PER_SOURCE:
            paths += groups[index]
    left, top, right, bottom = np.rint(area.bounds).astype(int)
    side = len(_tile(paths[0]))
    rows = []
    for _ in range((bottom - top) // side + 2):
        chosen = random.integers(len(paths), size=(right - left) // side + 2)
        row = np.hstack([_turned(_tile(paths[index], side), random) for index in chosen])
        rows.append(row[:, random.integers(side) :][:, : right - left])
    bricks = np.vstack(rows)[random.integers(side) :][: bottom - top]

    mask = np.zeros(bricks.shape[:2], np.uint8)
    for part in shapely.get_parts(area):
        outline = shapely.get_coordinates(part) - (left, top)
        cv2.fillPoly(mask, [np.rint(outline).astype(np.int32)], (1,))
    cv2.copyTo(bricks, mask, pixels[top:bottom, left:right])


def _turned(tile: Pixels, random: np.random.Generator) -> Pixels:
    return np.rot90(tile[:: random.choice((1, -1))], int(random.integers(4)))


@lru_cache(maxsize=1024)
def _tile(path: Path, side_px: int | None = None) -> Pixels:
    """A square of the picture, mirrored outward if it is smaller than `side_px`."""
    try:
        with Image.open(path) as picture:
            pixels = np.asarray(picture.convert("RGB"))
    except OSError as error:
        raise InputError(f"Cannot read the tile {path} ({error}); replace or remove it.") from None
    side = side_px or min(pixels.shape[:2])
    short = [(0, max(0, side - length)) for length in pixels.shape[:2]]
    return np.pad(pixels, [*short, (0, 0)], "symmetric")[:side, :side]
