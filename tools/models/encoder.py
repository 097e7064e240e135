"""One interface to every image and text encoder. All vectors are L2-normalised float32."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from tools.arrays import Floats, Pixels
from tools.errors import ModelError
from tools.files import cache_folder, replacing
from tools.models.backbones.base import Backbone, TextTower
from tools.models.hub import pick_device, weights_digest
from tools.models.info import EncoderInfo
from tools.models.loading import load_backbone, locate
from tools.models.presets import DEFAULT_ENCODER, find_preset

_BATCH_SIZES = {"cpu": 8, "mps": 32, "cuda": 64}


class Encoder:
    def __init__(self, backbone: Backbone, info: EncoderInfo, device: str) -> None:
        self.info = info
        self.device = device
        self.batch_size = _BATCH_SIZES[torch.device(device).type]
        self._backbone = backbone
        backbone.network.to(device).eval()
        self._mean = 255 * torch.tensor(backbone.mean, device=device).view(3, 1, 1)
        self._std = 255 * torch.tensor(backbone.std, device=device).view(3, 1, 1)

    @torch.inference_mode()
    def encode_images(self, tiles: Pixels) -> Floats:
        """One row per tile; tiles of another size are resized to `info.input_px`."""
        return np.concatenate(
            [
                _unit_rows(self._embed(tiles[i : i + self.batch_size])[0])
                for i in range(0, len(tiles), self.batch_size)
            ]
        )

    @torch.inference_mode()
    def encode_with_tokens(self, tiles: Pixels) -> tuple[Floats, Floats]:
        """For one batch: its rows, and each tile's patch tokens as (rows, columns, width)."""
        vectors, hidden = self._embed(tiles)
        if hidden.ndim == 3:  # class and register tokens come before the square of patches
            side = math.isqrt(hidden.shape[1])
            hidden = hidden[:, -side * side :].unflatten(1, (side, side))
        elif hidden.shape[2] == hidden.shape[3]:
            hidden = hidden.permute(0, 2, 3, 1)
        return _unit_rows(vectors), hidden.float().cpu().numpy()

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """One row per text, cached on disk."""
        tower = self._text_tower()
        folder = cache_folder() / "texts" / self.info.space
        paths = {t: folder / f"{hashlib.sha256(t.encode()).hexdigest()}.npy" for t in texts}
        vectors = {text: np.load(path) for text, path in paths.items() if path.exists()}
        new = [text for text in paths if text not in vectors]
        for start in range(0, len(new), self.batch_size):
            batch = new[start : start + self.batch_size]
            vectors.update(zip(batch, _unit_rows(tower.embed(batch, self.device)), strict=True))
        with suppress(OSError):  # a read-only cache only costs time
            for text in new:
                with replacing(paths[text]) as scratch, scratch.open("wb") as file:
                    np.save(file, vectors[text])
        return np.stack([vectors[text] for text in texts])

    def count_tokens(self, text: str) -> int:
        """Comparable with `info.token_limit`: the start and end tokens are counted."""
        return self._text_tower().count_tokens(text)

    def project(self, features: Floats) -> Floats:
        """Take features that another tool saved for this encoder into its text space."""
        if self._backbone.projection is None:
            raise ModelError(
                f"Saved {self.info.name} features have no known projection into text space; "
                "embed the slides again with `python -m graphs.embed`."
            )
        return _unit_rows(torch.tensor(features, dtype=torch.float32) @ self._backbone.projection)

    def _embed(self, tiles: Pixels) -> tuple[Tensor, Tensor]:
        # Bytes cross to the device, a quarter of the size of floats, and are normalised there.
        on_cuda = self.device.startswith("cuda")
        images = torch.empty(tiles.shape, dtype=torch.uint8, pin_memory=on_cuda)
        images.numpy()[:] = tiles
        images = images.to(self.device, non_blocking=on_cuda).permute(0, 3, 1, 2).float()
        size = (self.info.input_px, self.info.input_px)
        if images.shape[2:] != size:
            images = interpolate(images, size, mode="bicubic", antialias=True).clamp(0, 255)
        with torch.autocast("cuda", torch.float16) if on_cuda else nullcontext():
            return self._backbone.embed((images - self._mean) / self._std)

    def _text_tower(self) -> TextTower:
        if self._backbone.text is None:
            raise ModelError(
                f"{self.info.name} cannot read text; use an encoder that can, such as keep, or "
                "train on it with `python -m graphs.train`."
            )
        return self._backbone.text


def load_encoder(name: str | None = None, device: str | None = None) -> Encoder:
    """Load a preset, `PRESET=FOLDER`, an open_clip, transformers or timm name, or a folder."""
    preset = find_preset(name or DEFAULT_ENCODER)
    device = pick_device(device)
    folder, revision = locate(preset)
    backbone = load_backbone(preset, folder)
    source = str(folder) if revision == "local" else preset.source
    info = EncoderInfo(
        name=source if preset.name == preset.source else preset.name,
        source=source,
        revision=revision,
        space=weights_digest(folder),
        input_px=backbone.input_px,
        has_text=backbone.text is not None,
        token_limit=backbone.text.token_limit if backbone.text else None,
        logit_scale=backbone.text.logit_scale if backbone.text else None,
        knows_histology=preset.knows_histology,
    )
    return Encoder(backbone, info, device)


def _unit_rows(vectors: Tensor) -> Floats:
    return normalize(vectors.float(), dim=-1).cpu().numpy()
