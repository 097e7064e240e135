"""Whether saved features can be compared with an encoder's sentences. Width alone never says."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tools.cohorts.feature_folders import FeatureSet
from tools.cohorts.features import Origin
from tools.errors import InputError

if TYPE_CHECKING:
    from tools.models.encoder import Encoder

# What TRIDENT and STAMP call the encoders whose saved vectors lie one projection from text space.
_PROJECTABLE = {"conch_v1": "conch", "conch": "conch", "mahmood-conch": "conch"}


def encoder_behind(origin: Origin) -> str | None:
    """What to load to reach these features' text space, if their files tell."""
    if origin.encoder:
        return origin.encoder.spec if origin.encoder.has_text else None
    return _PROJECTABLE.get(origin.named or "")


def in_space_of(features: FeatureSet, encoder: "Encoder") -> FeatureSet:
    """The features as they are if this encoder wrote them, or projected if it is CONCH.

    CLAM names no encoder, so there the user's word for CONCH stands.
    """
    origin, info = features.origin, encoder.info
    if origin.encoder and origin.encoder.space == info.space:
        return features
    named = _PROJECTABLE.get(origin.named) if origin.named else info.name
    if origin.encoder or named != info.name or info.name not in _PROJECTABLE.values():
        raise InputError(
            f"These features, from {origin}, are not provably in the space of {info.name} (weights "
            f"{info.space}); embed the slides with `python -m graphs.embed`, or train on the "
            "features with no --encoder."
        )
    first = next(iter(features.slides.values()))[0][:1]
    if np.isclose(np.linalg.norm(first), 1, atol=0.01):
        raise InputError(
            "These features have unit length, so they may be projected already; extract them as "
            "CLAM does by default, or embed the slides with `python -m graphs.embed`."
        )
    try:
        width = encoder.project(first).shape[1]
    except RuntimeError:
        raise InputError(
            f"These features are {origin.width} wide, so not {info.name}'s; check --encoder."
        ) from None
    # The name stays, because another tool cut these tiles to its own size.
    projected = Origin(width, info, origin.named or "another tool")
    slides = {
        name: tuple(
            replace(file, shape=(file.shape[0], width), origin=projected, project=encoder.project)
            for file in files
        )
        for name, files in features.slides.items()
    }
    return replace(features, origin=projected, slides=slides)
