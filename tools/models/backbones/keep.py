"""KEEP, built from its config and weights: its own remote code patches timm process-wide."""

import json
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from transformers import BertConfig, BertModel, BertTokenizer

from tools.models.backbones.base import Backbone, TextTower

TOKEN_LIMIT = 256


class KeepNetwork(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        vision, width = config["vision_config"], config["projection_dim"]
        with torch.device("meta"):  # the weights are about to be assigned
            self.visual = timm.create_model(
                "vit_large_patch16_224",
                **{k: vision[k] for k in ("img_size", "patch_size", "init_values", "num_classes")},
            )
        self.visual_head = nn.Sequential(
            nn.Linear(self.visual.num_features, width), nn.GELU(), nn.Linear(width, width)
        )
        self.text = BertModel(BertConfig(**config["text_config"]))
        self.logit_scale = nn.Parameter(torch.zeros([]))


def load(folder: Path) -> Backbone:
    config = json.loads((folder / "config.json").read_bytes())
    network = KeepNetwork(config)
    weights = {
        name.replace(".ls1.weight", ".ls1.gamma").replace(".ls2.weight", ".ls2.gamma"): value
        for name, value in load_file(folder / "model.safetensors").items()
    }
    network.load_state_dict(weights, strict=True, assign=True)
    tokenizer = BertTokenizer.from_pretrained(folder)

    def embed(images: Tensor) -> tuple[Tensor, Tensor]:
        tokens = network.visual.forward_features(images)
        return network.visual_head(network.visual.forward_head(tokens)), tokens

    def embed_texts(texts: list[str], device: str) -> Tensor:
        tokens = tokenizer(
            texts, max_length=TOKEN_LIMIT, padding=True, truncation=True, return_tensors="pt"
        )
        pooled: Tensor = network.text(**tokens.to(device)).pooler_output
        return pooled

    return Backbone(
        network,
        embed,
        input_px=config["vision_config"]["img_size"],
        mean=IMAGENET_DEFAULT_MEAN,
        std=IMAGENET_DEFAULT_STD,
        text=TextTower(
            embed_texts,
            lambda text: len(tokenizer(text).input_ids),
            TOKEN_LIMIT,
            network.logit_scale.exp().item(),
        ),
    )
