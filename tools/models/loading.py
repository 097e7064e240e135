"""From an encoder's name to its folder, and from the folder to its family's loader."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError

from tools.errors import ModelAccessError, ModelError
from tools.models.hub import fetch_model, weight_files, weights_digest
from tools.models.presets import DEFAULT_ENCODER, PRESETS, Preset, find_preset

if TYPE_CHECKING:
    from tools.models.backbones.base import Backbone


def locate(preset: Preset) -> tuple[Path, str]:
    """The encoder's folder and revision."""
    if Path(preset.source).expanduser().is_dir():
        return fetch_model(preset.source), "local"
    # `keep=typo/folder` must not be looked up on the hub and then trusted as KEEP.
    if preset.name in PRESETS and preset.source != PRESETS[preset.name].source:
        raise ModelError(f"There is no folder {preset.source}; check the path.")
    try:
        folder = fetch_model(preset.source if "/" in preset.source else _hub_id(preset.source))
    except ModelAccessError as error:
        raise ModelAccessError(f"{error} Or choose another --encoder.") from None
    return folder, folder.name


def encoder_space(name: str | None) -> str:
    """The `space` that this encoder will have, found without loading it."""
    return weights_digest(locate(find_preset(name or DEFAULT_ENCODER))[0])


def load_backbone(preset: Preset, folder: Path) -> "Backbone":
    if not weight_files(folder):
        raise ModelError(f"{folder} holds no model weights; give the model's own folder.")
    try:
        return _load_by_layout(preset, folder)
    except (OSError, KeyError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelError(
            f"Cannot load {preset.source} as an image encoder ({cause}); download it again or "
            "name another."
        ) from error


def _load_by_layout(preset: Preset, folder: Path) -> "Backbone":
    # Each family's library takes seconds to import, so only the one needed is.
    if preset.name == "conch":
        from tools.models.backbones import conch

        return conch.load(folder)
    if (folder / "open_clip_config.json").exists():
        from tools.models.backbones import from_open_clip

        return from_open_clip.load(folder)
    config = json.loads((folder / "config.json").read_bytes())
    if preset.name == "keep" or config.get("model_type") == "keep":
        from tools.models.backbones import keep

        return keep.load(folder)
    if "architecture" in config:
        from tools.models.backbones import from_timm

        return from_timm.load(folder, preset.timm_options)
    from tools.models.backbones import from_transformers

    return from_transformers.load(folder)


def _hub_id(name: str) -> str:
    """Where timm's `ARCHITECTURE[.TAG]` or open_clip's `ARCHITECTURE:TAG` is published."""
    architecture, colon, tag = name.partition(":")
    if colon:
        import open_clip

        hub_id = open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub", "").rstrip("/")
    else:
        import timm

        hub_id = None
        if name in timm.list_pretrained() or name in timm.list_models(pretrained=False):
            hub_id = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if not hub_id:
        raise ModelError(
            f"There is no encoder {name!r}; use one of {', '.join(PRESETS)}, a Hugging Face id, "
            "a timm or open_clip name, or a folder."
        )
    return str(hub_id)
