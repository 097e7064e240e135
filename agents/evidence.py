"""What PathFinder's agents hand one another: boxes, scores and text, never pixels."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from knowledge.descriptions import Sentence
from tools.slides.geometry import Box


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Finding(Sentence):
    """A sentence that matched a view."""

    score: float
    """The cosine between the two."""


class Step(_Record):
    box: Box
    mpp: float
    description: str
    sources: list[Finding] = []
    scores: dict[str, float]
    """A probability for each class, by id, and each normal tissue and mimic, by name."""
    lesion: float
    """The probability that the view is not normal tissue."""
    supported: bool = True
    """An unsupported description carries no vote."""
    is_written: bool = False
    """Whether a model wrote the description; its source is then the nearest passage."""
    running_vote: str | None = None
    """How its trajectory would vote if it ended here."""

    @property
    def leading(self) -> str:
        return max(self.scores, key=self.scores.__getitem__)

    def share_of(self, labels: Iterable[str]) -> float:
        return sum(self.scores[label] for label in labels)


class Trajectory(_Record):
    steps: list[Step] = []
    tried: list[Box] = []
    """Every box asked for, including any that could not be read."""
    vote: str | None = None
    cited: list[Box] = []
    """The views that a chat model says it relied on."""
    probabilities: dict[str, float] = {}

    @property
    def supported_steps(self) -> list[Step]:
        return [step for step in self.steps if step.supported]


class Assessment(_Record):
    """Triage's conclusion."""

    stain: str
    tissue_mm2: float
    refusal: str | None = None
    """Why the slide gets no trajectories."""
    risk: float | None = None
    organ: Literal["fits", "differs", "not checked"] = "not checked"
    organ_seen: str | None = None
    survey_mpp: float | None = None
    survey_tiles: int = 0
    closed: bool = False
    """Whether triage closed the case as benign."""
    probabilities: dict[str, float] = {}
    """Of a closed case, from all its tissue."""


class Answer(_Record):
    question: str
    text: str
    views: list[Box] = []


class Verdict(_Record):
    status: Literal["diagnosed", "indeterminate"]
    diagnosis: str | None = None
    reason: str = ""
    probabilities: dict[str, float] = {}
    most_like: list[str] = []
    """The leading class, with any that are reported together with it."""
    foci: list[Step] = []
    """What spoke against a benign call when all tissue was read."""
