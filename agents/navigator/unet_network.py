"""The paper's navigator network: a four-level U-Net, with text joined at the bottleneck."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

_CHANNELS = (8, 16, 32, 64, 128)


class UNet(nn.Module):
    def __init__(self, text_width: int) -> None:
        """`text_width` is 0 for the navigator that reads no text."""
        super().__init__()
        self.text_width = text_width
        self.down = nn.ModuleList(_block(*pair) for pair in pairwise((3, *_CHANNELS)))
        self.join_text = nn.Linear(max(1, text_width), _CHANNELS[-1], bias=False)
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise(_CHANNELS[::-1]))
        self.up = nn.ModuleList(_block(2 * width, width) for width in _CHANNELS[-2::-1])
        self.importance = nn.Conv2d(_CHANNELS[0], 1, 1)

    def forward(self, overviews: Tensor, texts: Tensor) -> Tensor:
        """From bytes as (batch, height, width, 3) to a logit per pixel. No text is zeros."""
        hidden = 2 * (1 - overviews.permute(0, 3, 1, 2) / 255)
        skips = []
        for block in self.down[:-1]:
            skips.append(block(hidden))
            hidden = max_pool2d(skips[-1], 2)
        hidden = self.down[-1](hidden)
        if self.text_width:
            hidden = hidden + self.join_text(texts)[..., None, None]
        for narrow, block in zip(self.narrow, self.up, strict=True):
            hidden = block(torch.cat([interpolate(narrow(hidden), scale_factor=2), skips.pop()], 1))
        logits: Tensor = self.importance(hidden)[:, 0]
        return logits


def _block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
    )
