"""Models in transformers' layout: CLIP and SigLIP with text, DINOv2 and its like without."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from tools.errors import ModelError
from tools.models.backbones.base import Backbone, TextTower
from tools.models.hub import quiet_transformers


def load(folder: Path) -> Backbone:
    quiet_transformers()
    preprocess = json.loads((folder / "preprocessor_config.json").read_bytes())
    network, report = AutoModel.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
    )
    # transformers fills absent weights at random. The pooler of an image-only model is not read.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ModelError(f"{folder} lacks weights such as {missing[0]}; download it again.")
    has_text = hasattr(network, "get_text_features")

    def embed(images: Tensor) -> tuple[Tensor, Tensor]:
        if has_text:
            outputs = network.get_image_features(pixel_values=images)
            return outputs.pooler_output, outputs.last_hidden_state
        hidden = network(pixel_values=images).last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3)), hidden
        has_class_token = hasattr(network.embeddings, "cls_token")
        return hidden[:, 0] if has_class_token else hidden.mean(dim=1), hidden

    size = preprocess.get("crop_size") or preprocess["size"]
    return Backbone(
        network,
        embed,
        input_px=size if isinstance(size, int) else min(size.values()),
        mean=preprocess["image_mean"],
        std=preprocess["image_std"],
        text=_text_tower(folder, network) if has_text else None,
    )


def _text_tower(folder: Path, network: Any) -> TextTower:
    token_limit = network.config.text_config.max_position_embeddings

    @cache
    def tokenizer() -> Any:  # not needed while every text is cached
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    def embed(texts: list[str], device: str) -> Tensor:
        # SigLIP reads the last position, so it needs padding to the full length.
        tokens = tokenizer()(
            texts,
            max_length=token_limit,
            padding="max_length",
            truncation=True,
            return_tensors="pt",
        )
        pooled: Tensor = network.get_text_features(**tokens.to(device)).pooler_output
        return pooled

    return TextTower(
        embed,
        lambda text: len(tokenizer()(text).input_ids),
        token_limit,
        network.logit_scale.exp().item(),
    )
