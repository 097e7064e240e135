"""`result.json`."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from agents.evidence import Assessment, Step, Trajectory
from tools.cohorts.results import Basis, ResultRow, Status
from tools.errors import InputError, first_problem
from tools.files import check_format, read_text, write_json
from tools.slides.geometry import Box

FORMAT = 1
RESULT_NAME = "result.json"
REPORT_NAME = "report.html"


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


class Result(BaseModel):
    format: int = FORMAT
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
    path = Path(folder) / RESULT_NAME
    try:
        fields = json.loads(read_text(path))
        check_format(path, fields.get("format"), FORMAT)
        return Result.model_validate(fields)
    except (ValueError, AttributeError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is not a result ({cause}); run the slide again.") from None
