"""CONCH, through its makers' package."""

from pathlib import Path

from torch import Tensor
from torch.nn.functional import pad

from tools.errors import ModelError
from tools.models.backbones.base import Backbone, TextTower

TOKEN_LIMIT = 127


def load(folder: Path) -> Backbone:
    try:
        from conch.open_clip_custom import create_model_from_pretrained, get_tokenizer
    except ModuleNotFoundError:
        raise ModelError(
            "CONCH needs its makers' package; run "
            "`pip install git+https://github.com/mahmoodlab/CONCH.git`."
        ) from None

    network, _ = create_model_from_pretrained("conch_ViT-B-16", str(folder / "pytorch_model.bin"))
    tokenizer = get_tokenizer()

    def embed_texts(texts: list[str], device: str) -> Tensor:
        # The package's own helper fails on transformers 5. The extra slot is for the class token.
        ids = tokenizer(
            texts,
            max_length=TOKEN_LIMIT,
            padding="max_length",
            truncation=True,
            return_tensors="pt",
        ).input_ids
        vectors: Tensor = network.encode_text(
            pad(ids, (0, 1), value=tokenizer.pad_token_id).to(device)
        )
        return vectors

    visual = network.visual

    def embed(images: Tensor) -> tuple[Tensor, Tensor]:
        # `encode_image` keeps the tokens to itself, and also runs the captioning pooler.
        tokens = visual.trunk(images)
        pooled = visual.ln_contrast(visual.attn_pool_contrast(tokens)[:, 0])
        return visual.forward_project(pooled), tokens

    return Backbone(
        network,
        embed,
        input_px=visual.image_size[0],
        mean=visual.image_mean,
        std=visual.image_std,
        text=TextTower(
            embed_texts,
            lambda text: len(tokenizer(text).input_ids),
            TOKEN_LIMIT,
            network.logit_scale.exp().item(),
        ),
        projection=visual.proj_contrast.detach().clone(),
    )
