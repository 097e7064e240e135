"""Gated attention over tiles (Ilse et al., 2018), at the sizes that CLAM uses."""

from torch import Tensor, nn

HIDDEN = 512
_GATE = 256


class GatedAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Dropout(0.25))
        self.gates = nn.Linear(HIDDEN, 2 * _GATE)
        self.weigh = nn.Linear(_GATE, 1)

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Each tile's hidden vector, and its attention before the softmax."""
        hidden = self.embed(tiles)
        value, gate = self.gates(hidden).chunk(2, dim=-1)
        return hidden, self.weigh(value.tanh() * gate.sigmoid()).squeeze(-1)
