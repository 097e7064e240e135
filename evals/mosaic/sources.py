"""A folder of labelled tiles, with its source groups kept apart across splits."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from knowledge.tasks import Task
from tools.cohorts.tables import read_table
from tools.errors import InputError
from tools.slides.sources import PICTURE_SUFFIXES

SPLITS = ("train", "val", "test")
_TURNS = ("train", "val", "test", "train")
_COLUMNS = ("path", "label", "group")

Groups = list[list[Path]]
"""One class's tiles in one split, by source group."""


def split_tiles(folder: Path, task: Task) -> dict[tuple[str, str], Groups]:
    """By split and class id. No seed is used, so every cohort from a folder agrees on the split."""
    tiles: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path, label, group in _listed(folder):
        if (entry := task.find_class(label)) is None:
            raise InputError(
                f"The label {label!r} is no class of {task.name}; add it as a synonym."
            )
        tiles[group][entry.id].append(path)

    # A group goes by its rarest class, so that every split gets some of that.
    group_counts = Counter(class_id for own in tiles.values() for class_id in own)
    dealt: Counter[str] = Counter()
    found: dict[tuple[str, str], Groups] = defaultdict(list)
    for group in np.random.default_rng(0).permutation(sorted(tiles)):
        rarest = min(sorted(tiles[group]), key=group_counts.__getitem__)
        for class_id, paths in tiles[group].items():
            found[_TURNS[dealt[rarest] % len(_TURNS)], class_id].append(sorted(paths))
        dealt[rarest] += 1
    for entry in task.classes:
        if any((split, entry.id) not in found for split in SPLITS):
            raise InputError(f"{folder} needs tiles of {entry.name} from three groups or more.")
    return found


def _listed(folder: Path) -> list[tuple[Path, str, str]]:
    """From `tiles.csv`; else a subfolder is a label, and each tile a group of its own."""
    if not (folder / "tiles.csv").exists():
        pictures = (p for p in sorted(folder.glob("*/*")) if p.suffix.lower() in PICTURE_SUFFIXES)
        return [(path, path.parent.name, f"{path.parent.name}/{path.name}") for path in pictures]
    table = read_table(folder / "tiles.csv", _COLUMNS)
    path, label, group = map(table.require_column, _COLUMNS)
    return [(folder / row[path], row[label], row[group] or row[path]) for row in table.rows]
