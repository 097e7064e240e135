"""Linear heads that tell, from a cell's survey features, whether it is worth a view."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from tools.arrays import Floats, Mask
from tools.learning.loop import shuffled_batches, train_network
from tools.learning.schedule import Schedule

_SCHEDULE = Schedule(epochs=40, learning_rate=0.02, anneal=True)
_BATCH_CELLS, _MIN_BATCHES = 1024, 5
_PENALTY = 0.2


def fit_head(features: Floats, targets: Floats, visible: Mask, seed: int) -> dict[str, Floats]:
    """One head for each of the classifier's members; `visible` is (cells, members)."""
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-6
    inputs, truth = torch.tensor((features - centre) / spread), torch.tensor(targets)[:, None]
    weights = torch.tensor(visible)
    head = nn.utils.skip_init(nn.Linear, features.shape[1], visible.shape[1])
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)

    def loss(rows: list[int]) -> torch.Tensor:
        logits = head(inputs[rows])
        losses = binary_cross_entropy_with_logits(
            logits, truth[rows].expand_as(logits), reduction="none"
        )
        penalty: torch.Tensor = _PENALTY * head.weight.square().sum(dim=1).mean()
        return (losses * weights[rows]).sum() / weights[rows].sum().clamp(min=1) + penalty

    size = min(_BATCH_CELLS, -(-len(features) // _MIN_BATCHES))
    train_network(
        head,
        lambda random: shuffled_batches(len(features), size, random),
        loss,
        _SCHEDULE,
        seed=seed,
        title="Training the survey",
    )
    weight = head.weight.detach().numpy() / spread
    return {"weight": weight, "bias": head.bias.detach().numpy() - weight @ centre}


def head_logits(head: Mapping[str, Floats], features: Floats, members: Sequence[int]) -> Floats:
    return np.asarray(
        features @ head["weight"][members].mean(axis=0) + head["bias"][members].mean()
    )
