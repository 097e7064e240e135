"""Models in open_clip's layout, such as QuiltNet and BiomedCLIP."""

from pathlib import Path

import open_clip

from tools.models.backbones.base import Backbone, TextTower

_AMPLE_TOKENS = 2048


def load(folder: Path) -> Backbone:
    name = f"local-dir:{folder}"
    network = open_clip.create_model(name, require_pretrained=True)
    tokenizer = open_clip.get_tokenizer(name)
    preprocess = open_clip.get_model_preprocess_cfg(network)
    size = preprocess["size"]

    def count_tokens(text: str) -> int:
        ids = tokenizer([text], context_length=_AMPLE_TOKENS)[0]
        return int((ids != ids[-1]).sum())  # the last one is padding

    return Backbone(
        network,
        embed=network.encode_image,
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
