"""What a user can choose about a classification."""

from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from tools.errors import UsageError


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ClassifySettings:
    task: str | None = None
    """For zero-shot: melanoma, rcc, lung, or a task's TOML file."""
    model: Path | None = None
    """A folder from graphs.train."""
    encoder: str | None = None
    """By default the model's or the features' own, else keep. conch for CLAM's CONCH features."""
    descriptions: Path | None = None
    """For zero-shot: class descriptions from graphs.gmatg; the task's own by default."""
    single: bool = False
    """For zero-shot: one sentence that names each class, in place of a list."""
    top_k: int = 10
    """For zero-shot: how many of its best tiles make a class's score."""
    reference: Path | None = None
    """For zero-shot: features of unlabelled slides of all classes, to centre each sentence on."""
    patients: Path | None = None
    """A sheet of slides and patients, to mark new slides of patients that the model knows."""
    device: str | None = None
    """cpu, cuda or mps; the best present by default."""

    def __post_init__(self) -> None:
        if not self.task and not self.model:
            raise UsageError("Give --task for zero-shot, or --model for a trained classifier.")
        if self.model and (self.descriptions or self.single or self.reference):
            raise UsageError(
                "A model keeps the descriptions it was trained with; leave out --descriptions, "
                "--single and --reference, or give them with --task alone."
            )
        if self.single and self.descriptions:
            raise UsageError("Give either --single or --descriptions.")
        if self.top_k < 1:
            raise UsageError("--top-k must be 1 or more.")
