"""`result.json`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from agents.evidence import Answer, Assessment, Step, Trajectory
from tools.chat.usage import Usage
from tools.cohorts.results import RESULT_FORMAT, RESULT_NAME, Basis, ResultRow, Status
from tools.files import read_record_file, write_json
from tools.slides.geometry import Box

if TYPE_CHECKING:
    from tools.slides.slide import Slide


TRAINED_ON_PATIENT = "The model was trained on this patient, so this is no test of it."


class SlideFacts(BaseModel):
    path: str
    vendor: str
    bounds: Box
    mpp: float
    mpp_source: str
    unreadable_tiles: int
    has_icc_profile: bool
    encoder_colours: str = "as scanned"
    """The profile is applied to pictures for people only."""

    @classmethod
    def of(cls, slide: "Slide") -> Self:
        return cls(
            path=str(slide.path.resolve()),
            vendor=slide.layout.vendor,
            bounds=slide.bounds,
            mpp=slide.mpp,
            mpp_source=slide.scale.source,
            unreadable_tiles=len(slide.unreadable),
            has_icc_profile=slide.layout.icc_profile is not None,
        )


class Importance(BaseModel):
    """The survey's map: each cell's value runs from the slide's lowest, 0, to its highest, 1."""

    boxes: list[Box]
    values: list[float]


class Result(BaseModel):
    format: int = RESULT_FORMAT
    slide_id: str
    task: str
    class_names: dict[str, str]
    status: Status
    diagnosis: str | None = None
    reason: str = ""
    basis: Basis
    probabilities: dict[str, float] = {}
    most_like: list[str] = []
    findings_reliable: bool = False
    triage: Assessment | None = None
    budget: int | None = None
    tiles_encoded: int = 0
    examined_fraction: float = 0.0
    """The share of the tissue seen at the viewing scale or finer; the survey does not count."""
    slide: SlideFacts | None = None
    provenance: dict[str, Any] = {}
    trajectories: list[Trajectory] = []
    foci: list[Step] = []
    answer: Answer | None = None
    usage: Usage = Usage()
    """Of language models."""
    key: str = ""
    """Changes with the slide, the models and the settings; a rerun skips a slide on a match."""
    trained_on_patient: bool = False
    importance: Importance | None = None

    @property
    def headline(self) -> str:
        if self.diagnosis:
            return f"Diagnosis: {self.class_names[self.diagnosis]}"
        names = " or ".join(self.class_names[name] for name in self.most_like)
        if not names:
            return self.status.capitalize()
        is_guess = self.basis == "zero-shot" and not self.findings_reliable
        return f"Indeterminate{', and the ranking is unreliable' * is_guess}: most like {names}"

    @property
    def row(self) -> ResultRow:
        return ResultRow(
            self.slide_id,
            self.status,
            self.basis,
            self.reason,
            self.diagnosis,
            None if self.status == "failed" else self.examined_fraction,
            self.probabilities,
        )

    def save(self, folder: Path) -> None:
        fields = self.model_dump(mode="json", exclude={"trajectories": {"__all__": {"tried"}}})
        write_json(folder / RESULT_NAME, fields)


def load_result(folder: Path) -> Result:
    """The result in a slide's output folder."""
    return read_record_file(Path(folder) / RESULT_NAME, Result, RESULT_FORMAT)
