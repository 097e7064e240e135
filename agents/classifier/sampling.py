"""Training batches, drawn and shifted so that a hospital's look is a poor guide to the label."""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from agents.classifier.recipes import Recipe
from tools.arrays import Floats, Mask
from tools.learning.bags import Doubles, Examples, Ints, group_sizes, pad_tiles
from tools.learning.loop import shuffled_batches

_SITE_PRIOR_SLIDES = 2


@dataclass(frozen=True)
class Moments:
    """Each slide's mean tile, as (slides, scales, width), and the variance about it."""

    means: Floats
    variances: Floats

    @classmethod
    def of(cls, examples: Examples) -> Self:
        first = examples.bags[0]
        means = np.empty((len(examples), len(first), first[0].shape[1]), np.float32)
        variances = np.empty(means.shape[:2], np.float32)
        for row, bag in enumerate(examples.bags):
            for scale, tiles in enumerate(bag):
                values = tiles[:]
                means[row, scale] = values.mean(axis=0)
                variances[row, scale] = values.var(axis=0).mean()
        return cls(means, variances)

    def subset(self, rows: Ints) -> Self:
        return type(self)(self.means[rows], self.variances[rows])

    @property
    def centres(self) -> Floats:
        return np.asarray(self.means.mean(axis=0))

    @property
    def spreads(self) -> Floats:
        """At each scale, the standard deviation of a feature over all tiles."""
        variance = self.variances.mean(axis=0) + self.means.var(axis=0).mean(axis=-1)
        return np.asarray(np.sqrt(variance).clip(min=1e-6))


class Sampler:
    def __init__(self, examples: Examples, moments: Moments, recipe: Recipe) -> None:
        self._examples, self._recipe, self._spreads = examples, recipe, moments.spreads
        self._site_of = np.unique(examples.sites, return_inverse=True)[1]
        self._site_offsets = _site_offsets(moments.means, examples.labels, self._site_of)
        self._chances = _chances(examples, recipe.site_balance)

    def plan_epoch(self, rng: np.random.Generator) -> list[tuple[Ints, np.random.Generator]]:
        count, size = len(self._examples), self._recipe.bags_per_batch
        if self._recipe.name == "paper":
            return [(np.array(rows), rng) for rows in shuffled_batches(count, size, rng)]
        batches = max(self._recipe.min_batches_per_epoch, ceil(count / size))
        return [(rows, rng) for rows in rng.choice(count, (batches, size), p=self._chances)]

    def load(self, rows: Ints, rng: np.random.Generator) -> list[tuple[Floats, Mask]]:
        """Each scale's tiles and mask. A bag's tiles move together, as a stain moves them."""
        recipe, scales = self._recipe, []
        sites = rng.choice(self._site_of, len(rows))
        amounts = recipe.site_shift * rng.standard_normal((len(rows), 1), np.float32)
        for scale, spread in enumerate(self._spreads):
            tile_sets = [self._examples.bags[row][scale] for row in rows]
            tiles, mask = pad_tiles(tile_sets, recipe.tiles_per_bag, rng)
            noise = rng.standard_normal((len(rows), tiles.shape[2]), np.float32)
            shifts = recipe.bag_noise * spread * noise + amounts * self._site_offsets[sites, scale]
            tiles += shifts[:, None]
            scales.append((tiles, mask))
        return scales


def _site_offsets(means: Floats, labels: Ints, site_of: Ints) -> Floats:
    """How each site's slides differ from their classes; shrunk, for a site with few."""
    offsets = np.zeros((site_of.max() + 1, *means.shape[1:]), np.float32)
    for label in np.unique(labels):
        own = means[labels == label]
        np.add.at(offsets, site_of[labels == label], own - own.mean(axis=0))
    offsets /= np.bincount(site_of)[:, None, None] + _SITE_PRIOR_SLIDES
    return offsets


def _chances(examples: Examples, site_balance: float) -> Doubles:
    """Within a class, slides of small sites are drawn more often; classes keep their shares."""
    labels = examples.labels
    weights = group_sizes(examples.sites) ** -site_balance
    weights *= np.bincount(labels)[labels] / np.bincount(labels, weights)[labels]
    return np.asarray(weights / weights.sum())
