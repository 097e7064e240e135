"""Whether a slide is stained with H&E, judged by colour."""

from enum import StrEnum

import numpy as np

from tools.arrays import Mask, Pixels
from tools.slides.colours import Colours


class Stain(StrEnum):
    HE = "H&E"
    OTHER = "not H&E"
    FLUORESCENCE = "fluorescence"
    NONE = "none"


_MIN_CHROMA = 10
_MIN_PURPLE_OR_PINK = 0.05
_MIN_PURPLE_OR_PINK_BESIDE_BROWN = 0.2


def is_dark_field(overview: Pixels) -> bool:
    """Mostly black, and with no glass; a brightfield scan padded with black has some."""
    sample = overview[::4, ::4]
    dark, bright = sample.max(axis=2) < 50, sample.min(axis=2) > 120
    return bool(dark.mean() > 0.5 and bright.mean() < 0.01)


def judge_stain(colours: Colours, tissue: Mask) -> Stain:
    """H&E is purple and pink. An immunostain is brown on pale blue, with little between."""
    stained = tissue & (colours.chroma >= _MIN_CHROMA)
    if not (total := np.count_nonzero(stained)):
        is_greyscale = not colours.chroma.any() and (colours.roughness > 8).mean() > 0.05
        return Stain.OTHER if is_greyscale else Stain.HE if tissue.any() else Stain.NONE
    purple_or_pink = np.count_nonzero(stained & colours.hue_between(242, 358)) / total
    brown = np.count_nonzero(stained & colours.hue_between(10, 50)) / total
    if purple_or_pink < max(_MIN_PURPLE_OR_PINK, _MIN_PURPLE_OR_PINK_BESIDE_BROWN * brown):
        return Stain.OTHER
    return Stain.HE


def refusal(stain: Stain) -> str | None:
    """Why a slide with this stain gets no diagnosis."""
    return {
        Stain.NONE: "No tissue was found, only glass or ink; check the slide, scale and region.",
        Stain.FLUORESCENCE: "The slide is fluorescence, not H&E; give a brightfield H&E slide.",
        Stain.OTHER: "The stain is not H&E; give an H&E slide of this case.",
    }.get(stain)
