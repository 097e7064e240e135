"""The runtime context of PathFinder's graph: settings, models and the open slide."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agents.case import Case, Survey
from agents.roster import build_team
from agents.settings import CPU_BUDGET, GPU_BUDGET, Settings
from agents.state import CaseInput, CaseState
from agents.team import Team
from knowledge.tasks import Task, load_task
from tools.errors import SlideError
from tools.slides.annotations import read_annotations
from tools.slides.slide import open_slide
from tools.slides.tissue import find_tissue

if TYPE_CHECKING:
    from tools.models.encoder import Encoder

# A 5× scan still serves a task that views at 10×.
_MAX_COARSENESS = 2.1


@dataclass
class Context:
    """Models load on first use and serve slide after slide; one slide is open at a time."""

    settings: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        if isinstance(self.settings, dict):  # a LangGraph server passes plain JSON
            self.settings = Settings(**self.settings)
        self.report: Callable[[str], None] = lambda stage: None
        self._open: tuple[object, Case] | None = None

    @cached_property
    def task(self) -> Task:
        return load_task(self.settings.task)

    @cached_property
    def encoder(self) -> "Encoder":
        from tools.models.encoder import load_encoder

        return load_encoder(self.settings.encoder, self.settings.device)

    @cached_property
    def team(self) -> Team:
        return build_team(self.settings, self.task, self.encoder)

    @property
    def budget(self) -> int:
        return self.settings.budget or (CPU_BUDGET if self.encoder.device == "cpu" else GPU_BUDGET)

    def case(self, state: CaseInput | CaseState) -> Case:
        key = state["slide"], state.get("mpp"), state.get("region")
        if self._open is None or self._open[0] != key:
            self.close()
            self._open = key, self._open_case(*key)
        return self._open[1]

    def survey(self, case: Case) -> Survey:
        if case.survey is None:
            case.survey = self.team.triage.survey(case)
        return case.survey

    def close(self) -> None:
        if self._open is not None:
            self._open[1].slide.close()
            self._open = None

    def _open_case(self, path: str, mpp: float | None, region_file: str | None) -> Case:
        annotations = read_annotations(Path(region_file)) if region_file else None
        slide = open_slide(path, mpp)
        try:
            if slide.mpp > _MAX_COARSENESS * self.task.scales.view_mpp:
                raise SlideError(
                    f"At {slide.mpp:.3g} µm per pixel the scan is too coarse to diagnose (the task "
                    f"views at {self.task.scales.view_mpp:g}); give a finer scan, or correct the "
                    "scale with --mpp."
                )
            self.report("finding tissue")
            region = annotations.on_slide(slide.bounds) if annotations else None
            tissue = find_tissue(slide, region)
        except BaseException:
            slide.close()
            raise
        return Case(slide, tissue, self.encoder, self.task.scales, self.budget, region, self.report)
