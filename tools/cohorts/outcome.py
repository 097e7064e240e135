"""What came of one slide."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from tools.cohorts.inputs import SlideInput
from tools.cohorts.worker import Report, Worker
from tools.errors import PathfinderError

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    slide: SlideInput
    value: T | None = None
    error: str | None = None


def attempt(worker: Worker[T], slide: SlideInput, timeout_s: float, report: Report) -> Outcome[T]:
    """Raises only if the models cannot be loaded, which no other slide would survive either."""
    worker.load()
    try:
        return Outcome(slide, value=worker.run(slide, timeout_s, report))
    except PathfinderError as error:
        return Outcome(slide, error=str(error))
