"""Running a GMAT network over bags."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from agents.classifier.networks import ALL_MEMBERS, Gmat
from tools.arrays import Floats, Mask
from tools.learning.bags import Bag, batches_by_size, pad_tiles


def on_device(network: Gmat, scales: Sequence[tuple[Floats, Mask]]) -> list[tuple[Tensor, Tensor]]:
    device = network.device
    return [(torch.from_numpy(t).to(device), torch.from_numpy(m).to(device)) for t, m in scales]


@torch.no_grad()
def bag_logits(
    network: Gmat, bags: Sequence[Bag], members: slice = ALL_MEMBERS, tile_limit: int | None = None
) -> Floats:
    """The members' mean logits, a row for each bag. A limit draws the same tiles each time."""
    rng = np.random.default_rng(0)
    found: dict[int, Floats] = {}
    for rows in batches_by_size(bags, tile_limit):
        by_scale = zip(*(bags[row] for row in rows), strict=True)
        scales = on_device(network, [pad_tiles(tiles, tile_limit, rng) for tiles in by_scale])
        found.update(zip(rows, network(scales, members).mean(dim=0).cpu().numpy(), strict=True))
    return np.array([found[row] for row in range(len(bags))])
