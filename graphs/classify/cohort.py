"""Any number of slides, in a worker process; or of feature files, in this one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from graphs.classify.result import Classification
from graphs.classify.settings import ClassifySettings
from tools.cohorts.inputs import SlideInput, SlidePaths, find_slides
from tools.cohorts.results import check_same_classes, write_results
from tools.cohorts.runner import DEFAULT_TIMEOUT_S, Job, Report, run_slides
from tools.command import progress_bar
from tools.errors import SlideError, UsageError

if TYPE_CHECKING:
    from graphs.classify.context import ClassifyContext


def classify(
    settings: ClassifySettings,
    *,
    slides: SlidePaths = (),
    features: str | Path | Sequence[str | Path] = (),
    out: str | Path = "runs",
    mpp: float | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    say: Callable[[str], None] = lambda line: None,
    on_result: Callable[[Classification], None] = lambda result: None,
) -> list[Classification]:
    """Classify slides or their saved features. One that fails has the status `failed`."""
    if bool(slides) == bool(features):
        raise UsageError("Give either slides or --features DIR.")
    from graphs.classify.context import ClassifyContext

    folders = [features] if isinstance(features, str | Path) else features
    context = ClassifyContext(settings, Path(out), list(map(Path, folders)))
    task = context.task
    say(f"Task: {task.name} ({'; '.join(task.class_names.values())})")
    _ = context.patients, context.record or context.descriptions  # before any model loads
    check_same_classes(context.out, task.class_ids)
    run = _on_slides(context, find_slides(slides, mpp), timeout_s) if slides else _on_files(context)
    results: list[Classification] = []
    try:
        for result in run:
            results.append(result)
            on_result(result)
    finally:
        if results:
            write_results(context.out, [result.row for result in results], task.class_ids)
    return results


def _on_files(context: "ClassifyContext") -> Iterator[Classification]:
    from graphs.classify.single import classify_one, undecided

    names = sorted([*context.features.slides, *context.features.faults])
    _ = context.classifier
    with progress_bar() as bar:
        for name in bar.track(names, description="Classifying"):
            try:
                yield classify_one({"slide_id": name}, context)
            except SlideError as error:
                yield undecided(name, str(error), context)


def _on_slides(
    context: "ClassifyContext", sources: list[SlideInput], timeout_s: float
) -> Iterator[Classification]:
    from graphs.classify.single import undecided

    _ = context.tilings
    for outcome in run_slides(sources, partial(_start, context.settings, context.out), timeout_s):
        yield outcome.value or undecided(outcome.slide.id, outcome.error or "", context)


def _start(settings: ClassifySettings, out: Path) -> Job[Classification]:
    from graphs.classify.context import ClassifyContext
    from graphs.classify.single import classify_one

    context = ClassifyContext(settings, out)
    _ = context.classifier, context.embedding

    def job(source: SlideInput, report: Report) -> Classification:
        context.embedding.report = report
        try:
            context.embedding.opened(source)  # a slide that cannot be opened leaves no files
            return classify_one(
                {"slide_id": source.id, "slide": str(source.path), "mpp": source.mpp}, context
            )
        finally:
            context.embedding.close()

    return job
