"""Where a survey looks: everywhere, at the finest scale that the budget allows."""

import numpy as np
from numpy.typing import NDArray

from agents.case import Case
from agents.settings import TRAJECTORIES
from tools.slides.geometry import Box
from tools.slides.tiles import cover_tissue

_COARSENING = 1.06


def plan_survey(case: Case) -> tuple[float, list[Box]]:
    allowance = max(1, case.budget - TRAJECTORIES * case.steps)
    mpp = case.fitted_mpp(case.scales.survey_mpp)
    while len(tiles := cover_tissue(case.tissue, mpp, case.tile_px)) > allowance:
        mpp *= max(_COARSENING, (len(tiles) / allowance) ** 0.4)
    return case.mpp_of(tiles[0]), tiles


def nearest_tiles(case: Case, tiles: list[Box]) -> NDArray[np.intp]:
    """For each cell, the survey tile that shows it most centrally."""
    centres = np.array([tile.centre for tile in tiles])
    chunks = np.array_split(case.centres, 1 + len(case.centres) // 1000)
    return np.concatenate(
        [np.abs(chunk[:, None] - centres).max(axis=2).argmin(axis=1) for chunk in chunks]
    )
