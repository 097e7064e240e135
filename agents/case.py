"""One slide under examination. Pixels and features stay here, out of the graph's state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from agents.settings import MAX_STEPS, TRAJECTORIES
from knowledge.tasks import Scales
from tools.arrays import Floats, Pixels
from tools.slides.geometry import Box
from tools.slides.slide import Slide
from tools.slides.tiles import encode_boxes, plan_tiles
from tools.slides.tissue import Tissue

if TYPE_CHECKING:
    from tools.models.encoder import Encoder

_CELLS_PER_STEP = 3
_VIEW_SHARE_OF_BUDGET = 1 / 3


@dataclass(frozen=True)
class Survey:
    """All tissue at low power."""

    mpp: float
    tiles: list[Box]
    features: Floats
    tile_of_cell: NDArray[np.intp]
    log_importance: Floats
    """Per cell of the case: the navigator draws cells in proportion to its exponential."""
    risk: float


@dataclass
class Case:
    slide: Slide
    tissue: Tissue
    encoder: "Encoder"
    scales: Scales
    budget: int
    region: shapely.Geometry | None = None
    report: Callable[[str], None] = lambda stage: None
    survey: Survey | None = None
    tiles_encoded: int = 0
    examined: list[Box] = field(default_factory=list)
    """Every box encoded after the survey."""
    _pictures: dict[Box, Pixels] = field(default_factory=dict)
    _features: dict[Box, Floats] = field(default_factory=dict)

    @property
    def tile_px(self) -> int:
        return self.encoder.info.input_px

    @cached_property
    def cells(self) -> list[Box]:
        """The places that a view can go: tissue tiles at the task's viewing scale."""
        tiles = plan_tiles(self.tissue, self.fitted_mpp(self.scales.view_mpp), self.tile_px)
        cells = [tile.intersection(self.slide.bounds) for tile in tiles]
        if self.region is None:
            return cells
        return [cell for cell in cells if shapely.contains_xy(self.region, *cell.centre)] or cells

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        return np.array([cell.centre for cell in self.cells])

    @property
    def steps(self) -> int:
        """How long a trajectory may grow: less on a small slide or a small budget."""
        affordable = int(self.budget * _VIEW_SHARE_OF_BUDGET) // TRAJECTORIES
        return max(1, min(MAX_STEPS, affordable, len(self.cells) // _CELLS_PER_STEP))

    def fitted_mpp(self, mpp: float) -> float:
        """The scale to use for `mpp`: no finer than the scan, and no wider than the slide."""
        longest_um = max(self.slide.bounds[2:]) * self.slide.mpp
        return max(self.slide.mpp, min(mpp, longest_um / self.tile_px))

    def mpp_of(self, box: Box) -> float:
        """The scale at which the encoder sees this box."""
        return max(self.slide.mpp, round(max(box[2:]) * self.slide.mpp / self.tile_px, 3))

    def picture(self, box: Box) -> Pixels:
        """A view as the encoder gets it, before padding. Raises `TileError` if it is corrupt."""
        if box not in self._pictures:
            shrink = min(1.0, self.tile_px / max(box[2:]))
            size = max(1, round(box.width * shrink)), max(1, round(box.height * shrink))
            self._pictures[box] = self.slide.read_sized(box, size)
        return self._pictures[box]

    def features(self, boxes: Sequence[Box]) -> Floats:
        """A row per view. New views are encoded as one batch, and none is encoded twice."""
        if new := [box for box in dict.fromkeys(boxes) if box not in self._features]:
            shape = (len(new), self.tile_px, self.tile_px, 3)
            tiles = np.full(shape, self.slide.layout.background, np.uint8)
            for tile, picture in zip(tiles, map(self.picture, new), strict=True):
                tile[: picture.shape[0], : picture.shape[1]] = picture
            self._keep(new, self.encoder.encode_images(tiles))
        return np.stack([self._features[box] for box in boxes])

    def encode_all(self, boxes: Sequence[Box]) -> list[Box]:
        """Encode any number of square tiles for `features`, and return those that could be read."""
        new = [box for box in boxes if box not in self._features]

        def show(done: int) -> None:
            self.report(f"reading all tissue, tile {done} of {len(new)}")

        self._keep(*encode_boxes(self.slide, self.encoder, new, show))
        return [box for box in boxes if box in self._features]

    def _keep(self, boxes: list[Box], features: Floats) -> None:
        self._features.update(zip(boxes, features, strict=True))
        self.tiles_encoded += len(boxes)
        self.examined += boxes
