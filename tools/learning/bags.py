"""A slide as a bag of tile vectors at each scale, in memory or read from disk on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from tools.arrays import Floats, Mask

Ints = NDArray[np.int64]
Doubles = NDArray[np.float64]
Names = NDArray[np.str_]

MEMORY_BUDGET_BYTES = 64 * 2**20
_TILES_PER_BATCH = 4096


class Tiles(Protocol):
    """One row per tile. A numpy array will do."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice | Ints, /) -> Floats: ...


Bag = Sequence[Tiles]
"""A slide's tiles at each scale, from coarse to fine."""


@dataclass(frozen=True)
class Examples:
    """Labelled bags. A label is the index of a class; a site is empty where it is not known."""

    bags: Sequence[Bag]
    labels: Ints
    patients: Names
    sites: Names

    def __len__(self) -> int:
        return len(self.bags)

    def subset(self, rows: Ints) -> Self:
        return type(self)(
            [self.bags[row] for row in rows],
            self.labels[rows],
            self.patients[rows],
            self.sites[rows],
        )

    def cached(self, budget_bytes: int = MEMORY_BUDGET_BYTES) -> Self:
        """The same examples, with as many bags in memory as the budget holds."""
        bags: list[Bag] = []
        for bag in self.bags:
            budget_bytes -= sum(4 * tiles.shape[0] * tiles.shape[1] for tiles in bag)
            bags.append([tiles[:] for tiles in bag] if budget_bytes >= 0 else bag)
        return replace(self, bags=bags)


def pad_tiles(
    tile_sets: Sequence[Tiles], limit: int | None, rng: np.random.Generator
) -> tuple[Floats, Mask]:
    """Stack bags as (bags, tiles, width), drawing at most `limit` from each; mark the real rows."""
    counts = np.array([min(tiles.shape[0], limit or tiles.shape[0]) for tiles in tile_sets])
    padded = np.zeros((len(tile_sets), counts.max(), tile_sets[0].shape[1]), np.float32)
    for row, tiles, count in zip(padded, tile_sets, counts, strict=True):
        if count == tiles.shape[0]:
            row[:count] = tiles[:]
        else:
            row[:count] = tiles[np.sort(rng.choice(tiles.shape[0], count, replace=False))]
    return padded, np.arange(counts.max()) < counts[:, None]


def batches_by_size(bags: Sequence[Bag], limit: int | None) -> Iterator[list[int]]:
    """Group bags of like size, so that padding wastes little and memory stays small."""
    sizes = [min(max(tiles.shape[0] for tiles in bag), limit or np.inf) for bag in bags]
    batch: list[int] = []
    for index in sorted(range(len(bags)), key=sizes.__getitem__):
        if batch and (len(batch) + 1) * sizes[index] > _TILES_PER_BATCH:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def mean_vector(bag: Bag) -> Floats:
    """The mean tile of each scale, end to end."""
    return np.concatenate([tiles[:].mean(axis=0) for tiles in bag])


def mean_tiles(bags: Sequence[Bag]) -> Floats:
    """A row for each scale, with every slide counting alike."""
    return np.asarray(sum(map(mean_vector, bags)) / len(bags)).reshape(len(bags[0]), -1)


def group_sizes(groups: Names) -> Ints:
    """For each row, how many rows share its group."""
    _, index, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return counts[index]
