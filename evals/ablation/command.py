"""`python -m evals ablate`"""

from pathlib import Path

from agents.settings import Settings
from evals.ablation.run import AblationSettings
from evals.ablation.run import ablate as run_ablation
from tools.command import print_table, stdout


def ablate(
    *,
    cohort: AblationSettings,
    model: Path | None = None,
    task: str | None = None,
    encoder: str | None = None,
    budget: int | None = None,
    seed: int = 0,
    device: str | None = None,
) -> None:
    """Compare PathFinder's navigators, triage and feedback on labelled slides.

    Args:
        model: A folder from graphs.train; with none, the untrained agents are compared.
        task: A task's name or TOML file, when there is no model.
        encoder: A preset, a model's name or a folder, when there is no model.
        budget: Tiles to encode per slide.
        seed: Fixes the trajectories.
        device: cpu, cuda or mps; the fastest one present by default.
    """
    base = Settings(
        model=model, task=task, encoder=encoder, budget=budget, seed=seed, device=device
    )
    header, *rows = run_ablation(cohort, base, stdout.print)
    stdout.print()
    print_table(header, rows)
    stdout.print(f"\nPage: {cohort.out / 'ablation.html'}")
