"""What a user can choose about a PathFinder run."""

from dataclasses import dataclass
from pathlib import Path

from tools.errors import UsageError

TRAJECTORIES = 5
MAX_STEPS = 10
CPU_BUDGET, GPU_BUDGET = 150, 2000
MIN_BUDGET = TRAJECTORIES + 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    task: str | Path = "melanoma"
    """melanoma, rcc, lung, or a task's TOML file."""
    encoder: str | None = None
    """A preset (keep by default), PRESET=FOLDER, a model's name or a folder."""
    descriptions: Path | None = None
    """Class descriptions from graphs.gmatg, or a ViLa-MIL or CONCH prompt file."""
    region: Path | None = None
    """Look only inside these QuPath, ASAP or ImageScope annotations: a file for one slide, or a
    folder of files named as the slides are."""
    budget: int | None = None
    """Tiles to encode per slide: 150 on a CPU and 2,000 on a GPU by default."""
    seed: int = 0
    """The same seed gives the same trajectories."""
    device: str | None = None
    """cpu, cuda or mps; the fastest one present by default."""

    def __post_init__(self) -> None:
        if self.budget is not None and self.budget < MIN_BUDGET:
            raise UsageError(f"--budget {self.budget} is too few tiles; give {MIN_BUDGET} or more.")
        if self.seed < 0:
            raise UsageError(f"--seed {self.seed} is negative; give 0 or more.")
