"""Features of every tissue tile, at the task's scales."""

from graphs.embed.cohort import Embedded, embed

__all__ = ["Embedded", "embed"]
