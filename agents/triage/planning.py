"""Where a survey looks, and what it shows of each cell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.case import Case
from tools.arrays import Floats
from tools.slides.geometry import Box
from tools.slides.tiles import cover_tissue, read_batches

_COARSENING = 1.06


class CellFeatures(NamedTuple):
    """A row for each cell of the case."""

    tile_vectors: Floats
    """Of the whole survey tile that shows the cell."""
    tokens: Floats
    """The mean of the patch tokens over the cell alone: a tile's vector loses a small lesion."""
    tiles: int


def plan_survey(case: Case) -> tuple[float, list[Box]]:
    """All tissue, at the finest scale that the budget allows."""
    allowance = max(1, case.effort.budget - case.effort.trajectories * case.steps)
    mpp = case.fitted_mpp(case.scales.survey_mpp)
    while len(tiles := cover_tissue(case.tissue, mpp, case.tile_px)) > allowance:
        mpp *= max(_COARSENING, (len(tiles) / allowance) ** 0.4)
    return case.mpp_of(tiles[0]), tiles


def read_survey(case: Case, tiles: list[Box]) -> CellFeatures:
    """Cells under a corrupt tile get the slide's mean."""
    owners = _nearest_tiles(case, tiles)
    indexes = {tile: index for index, tile in enumerate(tiles)}
    cells = np.array(case.cells)
    parts: list[tuple[NDArray[np.intp], Floats, Floats]] = []
    for batch, pixels in read_batches(case.slide, tiles, case.tile_px, case.encoder.batch_size):
        for tile, vector, tokens in zip(
            batch, *case.encoder.encode_with_tokens(pixels), strict=True
        ):
            rows = np.flatnonzero(owners == indexes[tile])
            down = _overlaps(cells[rows, 1] - tile.y, cells[rows, 3], tile.height, tokens.shape[0])
            across = _overlaps(cells[rows, 0] - tile.x, cells[rows, 2], tile.width, tokens.shape[1])
            weights = (down[:, :, None] * across[:, None]).reshape(len(rows), tokens[..., 0].size)
            parts.append((rows, vector, weights @ tokens.reshape(-1, tokens.shape[2])))
        case.report(f"survey, tile {len(parts)} of {len(tiles)}")
    vectors = np.tile(np.mean([part[1] for part in parts], axis=0), (len(cells), 1))
    pooled = np.tile(np.concatenate([part[2] for part in parts]).mean(axis=0), (len(cells), 1))
    for rows, vector, tokens in parts:
        vectors[rows], pooled[rows] = vector, tokens
    return CellFeatures(vectors, pooled, len(parts))


def cell_colours(case: Case) -> Floats:
    """The mean and spread of each channel, which cost no encoding."""
    corners = case.tissue.on_overview(case.cells).astype(int)
    patches = (
        case.tissue.overview[top : bottom + 1, left : right + 1].reshape(-1, 3) / 255
        for left, top, right, bottom in corners
    )
    return np.array([[*each.mean(axis=0), *each.std(axis=0)] for each in patches], np.float32)


def _nearest_tiles(case: Case, tiles: list[Box]) -> NDArray[np.intp]:
    centres = np.array([tile.centre for tile in tiles])
    chunks = np.array_split(case.centres, 1 + len(case.centres) // 1000)
    return np.concatenate(
        [np.abs(chunk[:, None] - centres).max(axis=2).argmin(axis=1) for chunk in chunks]
    )


def _overlaps(starts: NDArray[np.intp], lengths: NDArray[np.intp], side: int, count: int) -> Floats:
    """Along one axis, the weight of each of `count` tokens in each cell."""
    edges = np.linspace(0, side, count + 1)
    shared = np.minimum((starts + lengths)[:, None], edges[1:]) - np.maximum(
        starts[:, None], edges[:-1]
    )
    shared = shared.clip(min=1e-6)
    return np.asarray(shared / shared.sum(axis=1, keepdims=True), np.float32)
