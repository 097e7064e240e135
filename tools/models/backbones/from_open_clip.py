"""Models in open_clip's layout, such as QuiltNet and BiomedCLIP."""

from pathlib import Path

import open_clip
from torch import Tensor

from tools.models.backbones.base import Backbone, TextTower

_AMPLE_TOKENS = 2048


def load(folder: Path) -> Backbone:
    name = f"local-dir:{folder}"
    network = open_clip.create_model(name, require_pretrained=True)
    tokenizer = open_clip.get_tokenizer(name)
    preprocess = open_clip.get_model_preprocess_cfg(network)
    size = preprocess["size"]

    def embed(images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = network.forward_intermediates(images, image_indices=1)
        return outputs["image_features"], outputs["image_intermediates"][-1]

    def count_tokens(text: str) -> int:
        ids = tokenizer([text], context_length=_AMPLE_TOKENS)[0]
        return int((ids != ids[-1]).sum())  # the last one is padding

    return Backbone(
        network,
        embed,
        input_px=size if isinstance(size, int) else size[0],
        mean=preprocess["mean"],
        std=preprocess["std"],
        text=TextTower(
            lambda texts, device: network.encode_text(tokenizer(texts).to(device)),
            count_tokens,
            tokenizer.context_length,
            network.logit_scale.exp().item(),
        ),
    )
