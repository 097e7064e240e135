"""One slide under examination. Pixels and features stay here, out of the graph's state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from agents.settings import Settings
from knowledge.tasks import Scales
from tools.arrays import Floats, Pixels
from tools.errors import SlideError
from tools.slides.annotations import Annotations
from tools.slides.geometry import Box
from tools.slides.slide import Slide, open_slide
from tools.slides.tiles import cover_tissue, encode_boxes, worth_a_look
from tools.slides.tissue import Tissue, find_tissue

if TYPE_CHECKING:
    from tools.models.encoder import Encoder

_CELLS_PER_STEP = 3
_BUDGET_PER_VIEW = 3  # two thirds of a small budget go to the survey
_MAX_COARSENESS = 2.1  # a 5× scan still serves a task that views at 10×


class Effort(NamedTuple):
    budget: int
    trajectories: int
    steps: int

    @classmethod
    def of(cls, settings: Settings, device: str) -> "Effort":
        budget = settings.budget_on(device)
        affordable = budget // _BUDGET_PER_VIEW // settings.trajectories
        return cls(budget, settings.trajectories, max(1, min(settings.steps, affordable)))


@dataclass(frozen=True)
class Survey:
    """All tissue at low power. The arrays have a row for each cell of the case."""

    mpp: float
    tiles: int
    features: Floats
    """Unit vectors: in text space if untrained, and else centred on this slide."""
    log_importance: Floats
    """The navigator draws cells in proportion to its exponential."""
    risk: float


@dataclass
class Case:
    slide: Slide
    tissue: Tissue
    encoder: "Encoder"
    scales: Scales
    effort: Effort
    region: shapely.Geometry | None = None
    report: Callable[[str], None] = lambda stage: None
    survey: Survey | None = None
    examined: set[Box] = field(default_factory=set)
    """Every box encoded after the survey."""
    known: dict[Box, Floats] = field(default_factory=dict)
    """Features by box, which training fills from the classifier's files."""
    stored_grid: Sequence[Box] = ()
    """The tiles of those files, which the cells then follow, however they were planned."""
    _pictures: dict[Box, Pixels] = field(default_factory=dict)

    @property
    def tile_px(self) -> int:
        return self.encoder.info.input_px

    @property
    def tiles_encoded(self) -> int:
        return len(self.examined) + (self.survey.tiles if self.survey else 0)

    @cached_property
    def cells(self) -> list[Box]:
        """The places that a view can go: tissue tiles at the task's viewing scale."""
        mpp = self.fitted_mpp(self.scales.view_mpp)
        grid = self.stored_grid or cover_tissue(self.tissue, mpp, self.tile_px)
        cells = [tile.intersection(self.slide.bounds) for tile in worth_a_look(self.tissue, grid)]
        if self.region is None:
            return cells
        return [cell for cell in cells if shapely.contains_xy(self.region, *cell.centre)] or cells

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        return np.array([cell.centre for cell in self.cells])

    @property
    def steps(self) -> int:
        """How long a trajectory may grow: less on a small slide."""
        return max(1, min(self.effort.steps, len(self.cells) // _CELLS_PER_STEP))

    def fitted_mpp(self, mpp: float) -> float:
        """The scale to use for `mpp`: no finer than the scan, and no wider than the slide."""
        longest_um = max(self.slide.bounds[2:]) * self.slide.mpp
        return max(self.slide.mpp, min(mpp, longest_um / self.tile_px))

    def mpp_of(self, box: Box) -> float:
        """The scale at which the encoder sees this box."""
        return max(self.slide.mpp, round(max(box[2:]) * self.slide.mpp / self.tile_px, 3))

    def picture(self, box: Box) -> Pixels:
        """A view as the encoder gets it, before padding. Raises `TileError` if it is corrupt."""
        if (picture := self._pictures.get(box)) is None:
            shrink = min(1.0, self.tile_px / max(box[2:]))
            size = max(1, round(box.width * shrink)), max(1, round(box.height * shrink))
            picture = self.slide.read_sized(box, size)
            if box not in self.known:  # kept only until it is encoded
                self._pictures[box] = picture
        return picture

    def features(self, boxes: Sequence[Box]) -> Floats:
        """A row per view. New views are encoded as one batch, and none is encoded twice."""
        if new := [box for box in dict.fromkeys(boxes) if box not in self.known]:
            shape = (len(new), self.tile_px, self.tile_px, 3)
            tiles = np.full(shape, self.slide.layout.background, np.uint8)
            for tile, picture in zip(tiles, map(self.picture, new), strict=True):
                tile[: picture.shape[0], : picture.shape[1]] = picture
            self.known.update(zip(new, self.encoder.encode_images(tiles), strict=True))
            self._pictures.clear()
        self.examined.update(boxes)
        return np.stack([self.known[box] for box in boxes])

    def read_all_tissue(self, mpp: float) -> list[Box]:
        """Encode every tile that holds any tissue, and return those that could be read."""
        tiles = cover_tissue(self.tissue, self.fitted_mpp(mpp), self.tile_px)
        new = [box for box in tiles if box not in self.known]

        def show(done: int) -> None:
            self.report(f"reading all tissue, tile {done} of {len(new)}")

        self.known.update(zip(*encode_boxes(self.slide, self.encoder, new, show), strict=True))
        read = [box for box in tiles if box in self.known]
        self.examined.update(read)
        return read


def open_case(
    path: str | Path,
    mpp: float | None,
    encoder: "Encoder",
    scales: Scales,
    effort: Effort,
    annotations: Annotations | None = None,
) -> Case:
    """The caller closes `case.slide`."""
    slide = open_slide(path, mpp)
    try:
        if slide.mpp > _MAX_COARSENESS * scales.view_mpp:
            raise SlideError(
                f"At {slide.mpp:.3g} µm per pixel the scan is too coarse to diagnose (the task "
                f"views at {scales.view_mpp:g}); give a finer scan, or correct it with --mpp."
            )
        region = annotations.on_slide(slide.bounds) if annotations else None
        return Case(slide, find_tissue(slide, region), encoder, scales, effort, region)
    except BaseException:
        slide.close()
        raise
