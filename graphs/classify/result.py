"""`result.json`: PathFinder's keys, with patches in place of trajectories."""

from agents.classifier.explaining import Patch
from graphs.result import Result


class Classification(Result):
    examined_fraction: float | None = None  # type: ignore[assignment]
    """None for imported features, which do not say how much tissue they cover."""
    possible: tuple[str, ...] = ()
    """The classes that a trained model could not rule out."""
    novelty: float | None = None
    """Above 1 for a slide unlike those in training."""
    box_unit: str | None = None
    """`px` at level 0, or `µm` for STAMP's features; None with no coordinates."""
    patches: tuple[Patch, ...] = ()
