"""The paper's 16 × 16 grid over the slide."""

import numpy as np
from numpy.typing import NDArray

from agents.case import Case

GRID = 16


def grid_squares(case: Case) -> NDArray[np.intp]:
    """For each cell, the square of the grid that holds its centre."""
    bounds = case.slide.bounds
    column, row = ((case.centres - bounds[:2]) / bounds[2:] * GRID).astype(np.intp).T
    return np.asarray(row * GRID + column)
