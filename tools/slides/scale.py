"""A slide's µm per pixel, and where that figure came from."""

import math
from typing import Literal, NamedTuple

from tools.errors import SlideError
from tools.slides.sources import Layout

# Beyond these a figure is a print resolution (72 dpi is 353 µm) or a slip of units.
MIN_MPP, MAX_MPP = 0.05, 40.0
_MPP_AT_1X = 10.0


class Scale(NamedTuple):
    mpp: float
    source: Literal["user", "file", "objective power"]


def find_scale(layout: Layout, user_mpp: float | None) -> Scale | None:
    """The user's value, else the file's, else one from the objective power."""
    if user_mpp is not None:
        if not is_plausible(user_mpp):
            raise SlideError(
                f"{user_mpp:g} µm per pixel is no slide's scale; give --mpp between {MIN_MPP:g} "
                f"and {MAX_MPP:g} (0.25 at 40×, 0.5 at 20×)."
            )
        return Scale(user_mpp, "user")
    if layout.mpp_xy:
        across, down = layout.mpp_xy
        if is_plausible(across) and math.isclose(across, down, rel_tol=0.05):
            return Scale((across + down) / 2, "file")
    if layout.objective_power and is_plausible(_MPP_AT_1X / layout.objective_power):
        return Scale(_MPP_AT_1X / layout.objective_power, "objective power")
    return None


def is_plausible(mpp: float) -> bool:
    return MIN_MPP <= mpp <= MAX_MPP


def magnification(mpp: float) -> str:
    """The objective that a pathologist would name for this scale, such as `10×`."""
    return f"{float(f'{_MPP_AT_1X / mpp:.2g}'):g}×"
