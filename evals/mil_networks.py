"""Published networks for bags of tiles. Each takes one slide's tiles and gives class logits."""

import math

import torch
from torch import Tensor, nn

from tools.learning.attention import HIDDEN, GatedAttention


class BagNetwork(nn.Module):
    def loss(self, tiles: Tensor, label: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self(tiles), label)


class AttentionMil(BagNetwork):
    """Ilse et al., 2018."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.attention = GatedAttention(width)
        self.head = nn.Linear(HIDDEN, classes)

    def forward(self, tiles: Tensor) -> Tensor:
        hidden, attention = self.attention(tiles)
        logits: Tensor = self.head(attention.softmax(0) @ hidden)
        return logits


class Dsmil(BagNetwork):
    """Li et al., 2021: each class's most telling tile, and attention by likeness to it."""

    def __init__(self, width: int, classes: int, query_width: int = 128) -> None:
        super().__init__()
        self.tile_head = nn.Linear(width, classes)
        self.query = nn.Sequential(
            nn.Linear(width, query_width), nn.ReLU(), nn.Linear(query_width, query_width), nn.Tanh()
        )
        self.bag_head = nn.Linear(classes * width, classes)

    def streams(self, tiles: Tensor) -> Tensor:
        top_logits, critical = self.tile_head(tiles).max(dim=0)
        queries = self.query(tiles)
        attention = (queries[critical] @ queries.T / math.sqrt(queries.shape[1])).softmax(dim=1)
        return torch.stack([top_logits, self.bag_head((attention @ tiles).flatten())])

    def forward(self, tiles: Tensor) -> Tensor:
        return self.streams(tiles).mean(dim=0)

    def loss(self, tiles: Tensor, label: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.streams(tiles), label.expand(2))


class TransMil(BagNetwork):
    """Shao et al., 2021, with exact attention in place of its Nyström approximation."""

    def __init__(self, width: int, classes: int, hidden: int = 512) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(width, hidden), nn.ReLU())
        self.class_token = nn.Parameter(torch.randn(1, hidden))
        self.first, self.second = _SelfAttention(hidden), _SelfAttention(hidden)
        self.positions = nn.ModuleList(
            nn.Conv2d(hidden, hidden, size, padding=size // 2, groups=hidden) for size in (3, 5, 7)
        )
        self.head = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, classes))

    def forward(self, tiles: Tensor) -> Tensor:
        side = math.ceil(math.sqrt(len(tiles)))
        square = self.embed(tiles)[torch.arange(side * side, device=tiles.device) % len(tiles)]
        tokens = self.first(torch.cat([self.class_token, square]))
        grid = tokens[1:].T.reshape(1, -1, side, side)
        grid = grid + sum(convolve(grid) for convolve in self.positions)
        tokens = self.second(torch.cat([tokens[:1], grid[0].flatten(1).T]))
        logits: Tensor = self.head(tokens[0])
        return logits


class _SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, num_heads=8, batch_first=True)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm(tokens)[None]
        attended: Tensor = self.dropout(self.attention(*[normed] * 3, need_weights=False)[0][0])
        return tokens + attended
