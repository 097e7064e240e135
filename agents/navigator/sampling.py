"""The default navigator: it draws from the survey's map, shifted by what each view showed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from agents.case import Case, Survey
from agents.evidence import Step, Trajectory
from tools.arrays import Floats, standardised
from tools.slides.geometry import Box
from tools.slides.tiles import tile_side_px

_NEIGHBOURHOOD_CELLS = 1.5
_NEIGHBOUR_WEIGHT = 2.0
_FINDING_WEIGHT = 1.0
_MIN_ZOOM_FACTOR = 1.3


@dataclass(frozen=True)
class SamplingNavigator:
    def rounds(self, case: Case) -> int:
        return case.steps

    def next_views(
        self,
        case: Case,
        survey: Survey,
        trajectories: Sequence[Trajectory],
        random: np.random.Generator,
    ) -> list[list[Box]]:
        return [
            _zoom(case, each, random)
            or draw(case, survey.log_importance + _feedback(case, survey, each.steps), each, random)
            for each in trajectories
        ]


def draw(
    case: Case, log_weights: Floats, trajectory: Trajectory, random: np.random.Generator
) -> list[Box]:
    """A cell that the trajectory has not been to, in proportion to its weight."""
    order = np.argsort(-(log_weights + random.gumbel(size=len(log_weights))))
    cells = (case.cells[index] for index in order)
    return next(([cell] for cell in cells if cell not in trajectory.tried), [])


def _feedback(case: Case, survey: Survey, steps: Sequence[Step]) -> Floats:
    """A lesion draws the trajectory to what is near it or like it; normal tissue repels it."""
    shift = np.zeros(len(case.cells), np.float32)
    reach_px = _NEIGHBOURHOOD_CELLS * case.cells[0].width
    for step in (step for step in steps if step.supported):
        pull = 2 * step.lesion - 1
        distances = np.linalg.norm(case.centres - step.box.centre, axis=1) / reach_px
        shift += pull * _NEIGHBOUR_WEIGHT * np.exp(-(distances**2) / 2)
        if step.sources:
            found = case.encoder.encode_texts([source.text for source in step.sources])
            likeness = standardised((survey.features @ found.mean(axis=0))[survey.tile_of_cell])
            shift += pull * _FINDING_WEIGHT * likeness / len(steps)
    return shift


def _zoom(case: Case, trajectory: Trajectory, random: np.random.Generator) -> list[Box]:
    """A closer look at the last view, if it was a lesion that is new to the trajectory."""
    if not trajectory.steps or trajectory.steps[-1].box != trajectory.tried[-1]:
        return []
    *earlier, last = trajectory.steps
    side = tile_side_px(case.slide.mpp, case.scales.zoom_mpp, case.tile_px)
    is_new = all(step.leading != last.leading for step in earlier)
    if last.lesion < 0.5 or not is_new or min(last.box[2:]) < _MIN_ZOOM_FACTOR * side:
        return []
    corners = [
        Box(x, y, side, side)
        for x, y in product(
            (last.box.x, last.box.right - side), (last.box.y, last.box.bottom - side)
        )
    ]
    stained = case.tissue.stained_share_in(corners)
    return [corners[random.choice(np.flatnonzero(stained >= 0.9 * stained.max()))]]
