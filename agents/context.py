"""The runtime context of PathFinder's graph: settings, models and the open slide."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agents.brief import Brief, read_brief
from agents.case import Case, Effort, Survey, open_case
from agents.language_roster import with_language_models
from agents.roster import build_team
from agents.settings import MATCHING, Settings
from agents.state import CaseInput, CaseState
from agents.team import Team
from knowledge.tasks import Task
from tools.chat.usage import Meter, Usage
from tools.slides.annotations import read_annotations

if TYPE_CHECKING:
    from knowledge.library import Library
    from knowledge.passages import Passage
    from tools.models.encoder import Encoder


@dataclass
class Context:
    """Models load on first use and serve slide after slide; one slide is open at a time."""

    settings: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        if isinstance(self.settings, dict):  # a LangGraph server passes plain JSON
            self.settings = Settings(**self.settings)
        self.report: Callable[[str], None] = lambda stage: None
        self._library_lock = threading.Lock()
        self._open: tuple[object, Case] | None = None

    @cached_property
    def brief(self) -> Brief:
        return read_brief(self.settings)

    @property
    def task(self) -> Task:
        return self.brief.task

    @cached_property
    def encoder(self) -> "Encoder":
        from tools.models.encoder import load_encoder

        return load_encoder(self.brief.encoder, self.settings.device)

    @cached_property
    def team(self) -> Team:
        team = build_team(self.settings, self.brief, self.encoder)
        return with_language_models(team, self.settings, self.brief, self.encoder, self.meter)

    @cached_property
    def meter(self) -> Meter:
        return Meter(self.settings.max_calls, self.settings.max_tokens)

    @property
    def uses_language_models(self) -> bool:
        return bool(self.settings.llm) or self.brief.describer != MATCHING

    def search_library(self, query: str, limit: int) -> "list[Passage]":
        with self._library_lock:
            return self._library.search(query, limit)

    @cached_property
    def _library(self) -> "Library":
        from knowledge.evidence import starter_library
        from knowledge.library import Library

        own = Library.open(Path(self.settings.library) if self.settings.library else None)
        return own if own.books else starter_library()

    @property
    def effort(self) -> Effort:
        return Effort.of(self.settings, self.encoder.device)

    def case(self, state: CaseInput | CaseState) -> Case:
        key = path, mpp, region = state["slide"], state.get("mpp"), state.get("region")
        if self._open is None or self._open[0] != key:
            self.close()
            self.report("finding tissue")
            annotations = read_annotations(Path(region)) if region else None
            case = open_case(path, mpp, self.encoder, self.task.scales, self.effort, annotations)
            case.report, self.meter.usage = self.report, Usage()
            self._open = key, case
        return self._open[1]

    def survey(self, case: Case) -> Survey:
        if case.survey is None:
            case.survey = self.team.triage.survey(case)
        return case.survey

    def close(self) -> None:
        if self._open is not None:
            self._open[1].slide.close()
            self._open = None
