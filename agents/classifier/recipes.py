"""The settings that a classifier is trained with, and which of them suit a task."""

from dataclasses import dataclass, replace
from typing import Literal

from knowledge.tasks import Task
from tools.learning.schedule import Schedule

Design = Literal["default", "paper"]

_SMALL_BAG_TILES = 64


@dataclass(frozen=True)
class Recipe:
    """Saved whole with a model, which therefore loads after these defaults have changed."""

    name: Literal["diffuse", "focal", "paper"]
    schedule: Schedule
    members: int = 1
    """Networks trained side by side, each blind to its own share of the patients."""
    hidden: int = 64
    bags_per_batch: int = 1
    min_batches_per_epoch: int = 1
    tiles_per_bag: int | None = None
    tile_loss: float = 0.0
    """The weight of asking single tiles for their slide's label."""
    bag_noise: float = 0.0
    """A random shift of all a bag's tiles, in standard deviations of a feature."""
    site_shift: float = 0.0
    """A random shift along the way that some site differs from its class."""
    site_balance: float = 0.0
    """0 draws slides equally often, and 1 draws sites equally often."""


_SHORT = Schedule(epochs=20, learning_rate=3e-3, weight_decay=0.05, patience=8, anneal=True)

DIFFUSE = Recipe(
    "diffuse",
    _SHORT,
    members=5,
    bags_per_batch=32,
    min_batches_per_epoch=12,
    tiles_per_bag=12,
    tile_loss=0.3,
    bag_noise=1.3,
    site_shift=1.5,
    site_balance=0.5,
)
"""For classes that show all over a slide, as tumour subtypes do."""

FOCAL = Recipe(
    "focal",
    replace(_SHORT, learning_rate=6e-3),
    members=5,
    hidden=32,
    bags_per_batch=8,
    min_batches_per_epoch=12,
    tiles_per_bag=1024,
    tile_loss=0.3,
    bag_noise=0.5,
    site_shift=1.5,
    site_balance=0.5,
)
"""For classes that a few tiles decide."""

PAPER = Recipe(
    "paper",
    Schedule(epochs=20, learning_rate=2e-4, weight_decay=1e-5, decoupled_decay=False, patience=5),
)


def recipes_for(task: Task, design: Design, median_tiles: float) -> tuple[Recipe, ...]:
    """The recipes to try; held-out loss picks among them."""
    if design == "paper":
        return (PAPER,)
    # Where the worst focus decides, a model must look for one even if it has seen only large ones.
    if task.benign or task.ordered:
        return (FOCAL,)
    return (DIFFUSE,) if median_tiles <= _SMALL_BAG_TILES else (DIFFUSE, FOCAL)
