"""The keys of `result.json` that the viewer shows. Any others are passed over."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from tools.cohorts.results import RESULT_FORMAT, RESULT_NAME
from tools.files import read_record_file
from tools.slides.geometry import Box
from tools.viewer.run_files import cached_by_file, file_in


class ScannedSlide(BaseModel):
    path: Path
    bounds: Box
    mpp: float = Field(gt=0)


class View(BaseModel):
    box: Box
    mpp: float = Field(gt=0)
    description: str = ""
    sources: list[dict[str, Any]] = []
    supported: bool = True
    running_vote: str | None = None


class Patch(BaseModel):
    """A tile that drove the classifier's call. Imported features may not say where it lies."""

    box: Box | None = None
    mpp: float | None = None
    sources: list[dict[str, Any]] = []


class Tour(BaseModel):
    steps: list[View] = []
    vote: str | None = None


class Importance(BaseModel):
    boxes: list[Box]
    values: list[FiniteFloat]

    @model_validator(mode="after")
    def _one_value_a_box(self) -> Self:
        if len(self.boxes) != len(self.values):
            raise ValueError("it needs one value for each box")
        return self


class SavedResult(BaseModel):
    slide_id: str
    task: str
    class_names: dict[str, str]
    status: str
    diagnosis: str | None = None
    reason: str = ""
    basis: str = ""
    probabilities: dict[str, FiniteFloat] = {}
    most_like: list[str] = []
    findings_reliable: bool = False
    examined_fraction: float | None = None
    slide: ScannedSlide | None = None
    provenance: dict[str, Any] = {}
    trajectories: list[Tour] = []
    foci: list[View] = []
    patches: list[Patch] = []
    importance: Importance | None = None

    @property
    def leading(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    def patch_views(self) -> list[View]:
        return [
            View(
                box=patch.box,
                mpp=patch.mpp,
                description=" ".join(str(source.get("text", "")) for source in patch.sources),
                sources=patch.sources,
            )
            for patch in self.patches
            if patch.box and patch.mpp and self.slide
        ]

    def views(self) -> Iterator[View]:
        for tour in self.trajectories:
            yield from tour.steps
        yield from self.foci
        yield from self.patch_views()


def read_result(folder: Path) -> SavedResult:
    return _read(file_in(folder, RESULT_NAME))


@cached_by_file(16)
def _read(path: Path) -> SavedResult:
    return read_record_file(path, SavedResult, RESULT_FORMAT)
