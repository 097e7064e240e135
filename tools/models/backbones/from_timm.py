"""Models in timm's layout, such as ResNet-18 and UNI."""

from collections.abc import Mapping
from pathlib import Path

import timm
from torch import Tensor

from tools.models.backbones.base import Backbone


def load(folder: Path, options: Mapping[str, object]) -> Backbone:
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **options)
    settings = network.pretrained_cfg

    def embed(images: Tensor) -> tuple[Tensor, Tensor]:
        hidden = network.forward_features(images)
        return network.forward_head(hidden), hidden

    return Backbone(
        network,
        embed,
        input_px=settings["input_size"][-1],
        mean=settings["mean"],
        std=settings["std"],
    )
