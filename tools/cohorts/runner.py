"""The runner that all commands over slides share. One bad slide never stops the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tools.cohorts.inputs import SlideInput
from tools.cohorts.worker import Job, Report, Worker
from tools.command import progress_bar
from tools.errors import PathfinderError, UsageError

__all__ = ["DEFAULT_TIMEOUT_S", "Job", "Outcome", "Report", "run_slides"]

T = TypeVar("T")

DEFAULT_TIMEOUT_S = 900.0


@dataclass(frozen=True)
class Outcome(Generic[T]):
    slide: SlideInput
    value: T | None = None
    error: str | None = None


def run_slides(
    slides: Sequence[SlideInput],
    start: Callable[[], Job[T]],
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Iterator[Outcome[T]]:
    """Run a job on each slide in a worker process, yielding outcomes as they come.

    `start` loads the models in the worker and returns the job; what it raises stops the run
    before the first slide. A slide fails after `timeout_s` with no report of progress.
    """
    if not timeout_s > 0:
        raise UsageError("--timeout must be a positive number of seconds.")
    worker: Worker[T] | None = None
    with progress_bar() as bar:
        line = bar.add_task("Starting", total=len(slides))
        try:
            for slide in slides:
                if worker is None or not worker.is_alive:
                    bar.update(line, description="Loading")
                    worker = Worker(start)
                    worker.wait_until_ready()

                def show(stage: str, slide_id: str = slide.id) -> None:
                    bar.update(line, description=f"{slide_id[:40]}: {stage}")

                show("opening")
                try:
                    outcome = Outcome(slide, value=worker.run(slide, timeout_s, show))
                except PathfinderError as error:
                    outcome = Outcome(slide, error=str(error))
                bar.advance(line)
                yield outcome
        finally:
            if worker is not None and worker.is_alive:
                worker.stop()
