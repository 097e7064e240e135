"""Pen marks on an overview.

Blood is red, melanin nearly black and some haematoxylin plain blue, so a pen is found by a core
that no tissue has, in colour or in smoothness, and then followed out to its paler rim.
"""

from tools.arrays import Mask
from tools.slides.colours import Colours
from tools.slides.morphology import dilated, opened

_CORE_MAX_ROUGHNESS = 4.0
_RIM_PX = 32


def find_ink(colours: Colours) -> Mask:
    hue, saturation = colours.hue_between, colours.saturation
    brightness, chroma = colours.brightness, colours.chroma
    smooth = colours.roughness < _CORE_MAX_ROUGHNESS
    tinted = chroma >= 6

    green = hue(70, 196) & tinted
    blue = hue(190, 226) & tinted
    deep_blue = hue(190, 244) & (saturation > 170)
    red = hue(344, 16) & tinted
    brown = hue(350, 34) & (chroma > 14)
    black = (brightness < 70) & (chroma < 40) & ~brown

    cores_and_rims = (
        (green & (saturation > 60), green | blue),
        (hue(196, 220) & (saturation > 80) | deep_blue & smooth, blue | deep_blue),
        (hue(348, 10) & (saturation > 160) & smooth, red),
        (black & smooth, (brightness < 120) & (chroma < 60)),
    )
    ink = green & (saturation > 60)
    for core, rim in cores_and_rims:
        ink |= _follow(opened(core, 1), rim)
    return ink


def _follow(core: Mask, rim: Mask) -> Mask:
    if not core.any():
        return core
    for _ in range(_RIM_PX // 2):
        core = core | (dilated(core, 2) & rim)
    return dilated(core, 2)
