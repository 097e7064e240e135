"""What a family's loader hands to the encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class TextTower:
    embed: Callable[[list[str], str], Tensor]
    """Texts and a device to vectors; a text past the limit is cut."""
    count_tokens: Callable[[str], int]
    token_limit: int
    logit_scale: float


@dataclass(frozen=True)
class Backbone:
    network: nn.Module
    embed: Callable[[Tensor], tuple[Tensor, Tensor]]
    """Normalised images to vectors, in the text tower's space where there is one; and to the last
    layer's tokens or feature map, laid out as the network has them."""
    input_px: int
    mean: Sequence[float]
    std: Sequence[float]
    text: TextTower | None = None
    projection: Tensor | None = None
    """Takes the features that other tools save for this model into its text space."""
