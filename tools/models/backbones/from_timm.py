"""Models in timm's layout, such as ResNet-18 and UNI."""

from collections.abc import Mapping
from pathlib import Path

import timm

from tools.models.backbones.base import Backbone


def load(folder: Path, options: Mapping[str, object]) -> Backbone:
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **options)
    settings = network.pretrained_cfg
    return Backbone(
        network,
        embed=network,
        input_px=settings["input_size"][-1],
        mean=settings["mean"],
        std=settings["std"],
    )
