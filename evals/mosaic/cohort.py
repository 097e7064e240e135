"""A cohort of mosaics on disk: slides, lesion outlines and a label sheet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from evals.mosaic.painting import Mosaic, paint_mosaic
from evals.mosaic.sources import SPLITS, split_tiles
from evals.pyramids import GLASS, encode_tile, write_pyramid
from knowledge.tasks import load_task
from tools.arrays import resize
from tools.cohorts.tables import read_table, write_table
from tools.command import progress_bar
from tools.errors import UsageError
from tools.files import write_json

MAX_TISSUE_TILES = 12_000
_STORED_TILE_PX = 240
_SPLIT_SHARES = {"train": 0.5, "val": 0.25, "test": 0.25}


@dataclass(frozen=True, kw_only=True)
class MosaicSettings:
    task: str | Path
    """A task with a benign class, whose tiles make the background."""
    slides: int = 40
    """How many to make."""
    split: Literal["train", "val", "test"] | None = None
    """Make them all for one split; by default half are train, and a quarter each val and test."""
    tissue_tiles: int = 100
    """Each slide's tissue area, in tiles of 224 px."""
    lesion: tuple[float, float] = (0.01, 0.1)
    """The least and the greatest share of the tissue that a lesion takes."""
    benign_share: float = 0.5
    """The share of slides with no lesion."""
    mpp: float = 1.0
    """The tiles' µm per pixel."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.lesion[0] <= self.lesion[1] < 1 and 0 <= self.benign_share <= 1):
            raise UsageError("--lesion and --benign-share are shares; give them between 0 and 1.")
        if self.slides < 1 or self.seed < 0 or not 4 <= self.tissue_tiles <= MAX_TISSUE_TILES:
            raise UsageError(
                f"Give --slides of 1 or more, --tissue-tiles from 4 to {MAX_TISSUE_TILES:,} and a "
                "--seed of 0 or more."
            )


def make_mosaics(tiles: Path, out: Path, settings: MosaicSettings) -> Path:
    """Add slides to the cohort in `out`, and return its label sheet."""
    task = load_task(settings.task)
    if task.benign is None:
        raise UsageError(f"{task.name} has no benign class for the background; add one.")
    sources = split_tiles(Path(tiles), task)
    diseases = [class_id for class_id in task.class_ids if class_id != task.benign]
    sheet = Path(out) / "labels.csv"
    earlier = read_table(sheet, ["slide_id"]).rows if sheet.exists() else ()
    rows: list[dict[str, object]] = [dict(row.cells) for row in earlier]

    plan = []
    for split, share in ({settings.split: 1} if settings.split else _SPLIT_SHARES).items():
        count = round(share * settings.slides)
        benign = round(count * settings.benign_share)
        plan += [(split, task.benign)] * benign
        plan += [(split, diseases[index % len(diseases)]) for index in range(count - benign)]
    with progress_bar() as bar:
        for split, label in bar.track(plan, description="Making mosaics"):
            name = f"mosaic-{split}-{len(rows):04}"  # so no test slide passes for a training one
            random = np.random.default_rng([settings.seed, SPLITS.index(split), len(rows)])
            mosaic = paint_mosaic(
                sources[split, task.benign],
                None if label == task.benign else sources[split, label],
                settings.tissue_tiles,
                float(np.exp(random.uniform(*np.log(settings.lesion)))),
                random,
            )
            _save(mosaic, Path(out), name, settings.mpp)
            share = mosaic.lesion.area / mosaic.tissue.area if mosaic.lesion else 0
            ids = {"case_id": name, "slide_id": name}
            rows.append({**ids, "label": label, "split": split, "lesion_share": round(share, 4)})
            write_table(sheet, rows)
    return sheet


def _save(mosaic: Mosaic, out: Path, name: str, mpp: float) -> None:
    height, width = mosaic.pixels.shape[:2]
    levels = {1: mosaic.pixels}
    for downsample in (4, 16):
        finer, size = levels[downsample // 4], (width // downsample, height // downsample)
        levels[downsample] = resize(finer[: 4 * size[1], : 4 * size[0]], size)

    def encoded_tile(downsample: int, x: int, y: int) -> bytes:
        part = levels[downsample][y : y + _STORED_TILE_PX, x : x + _STORED_TILE_PX]
        if part.shape[:2] != (_STORED_TILE_PX,) * 2:
            whole = np.full((_STORED_TILE_PX, _STORED_TILE_PX, 3), GLASS, np.uint8)
            whole[: part.shape[0], : part.shape[1]] = part
            part = whole
        return encode_tile(part, "jpeg")

    path = out / "slides" / f"{name}.svs"
    write_pyramid(path, (width, height), mpp, encoded_tile, tile_px=_STORED_TILE_PX)
    if mosaic.lesion:
        properties = {"objectType": "annotation", "classification": {"name": "Lesion"}}
        outline = {"type": "Feature", "geometry": mosaic.lesion.__geo_interface__}
        write_json(out / "annotations" / f"{name}.geojson", outline | {"properties": properties})
