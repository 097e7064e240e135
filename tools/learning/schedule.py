"""How long and how fast a network trains, and the record of how it went."""

from dataclasses import dataclass

_WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    weight_decay: float = 0.0
    decoupled_decay: bool = True
    """AdamW if true; Adam with an L2 penalty if false."""
    patience: int | None = None
    """Stop after this many epochs with no better held-out loss."""
    anneal: bool = False
    """Warm the learning rate up, then let it fall to zero."""
    batches_per_step: int = 1
    """Gradients are averaged over this many batches, for inputs that cannot share one."""
    max_gradient_norm: float | None = None

    def rate_at(self, done_share: float) -> float:
        if not self.anneal:
            return self.learning_rate
        rising, falling = done_share / _WARM_UP_SHARE, (1 - done_share) / (1 - _WARM_UP_SHARE)
        return self.learning_rate * min(rising, falling)


@dataclass(frozen=True)
class Epoch:
    training_loss: float
    held_out_loss: float | None


def best_epoch(curve: list[Epoch]) -> int:
    """The index of the epoch whose weights are kept: the last, if nothing was held out."""
    judged = [(e.held_out_loss, i) for i, e in enumerate(curve) if e.held_out_loss is not None]
    return min(judged)[1] if judged else len(curve) - 1
