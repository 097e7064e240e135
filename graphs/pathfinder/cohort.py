"""Any number of slides through the graph, in a worker process."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from agents.brief import read_brief
from agents.settings import Settings
from graphs.pathfinder.result import Result
from tools.cohorts.inputs import SlideInput, SlidePaths, find_slides
from tools.cohorts.results import check_same_classes, write_results
from tools.cohorts.runner import DEFAULT_TIMEOUT_S, Job, Report, run_slides
from tools.command import stderr
from tools.errors import ModelAccessError, UsageError
from tools.models.presets import DEFAULT_ENCODER, FALLBACK_ENCODER
from tools.traces.upload import check_langsmith_settings


def diagnose(
    slides: SlidePaths,
    settings: Settings | None = None,
    *,
    out: str | Path = "runs",
    mpp: float | None = None,
    langsmith: bool = False,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    on_result: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """Diagnose files, folders or a table of slides. A slide that fails has the status `failed`."""
    settings, out = settings or Settings(), Path(out)
    brief, sources = read_brief(settings), find_slides(slides, mpp)
    task = brief.task
    _check_region(settings.region, len(sources))
    check_same_classes(out, task.class_ids)
    if langsmith:
        check_langsmith_settings()
    out.mkdir(parents=True, exist_ok=True)

    start = partial(_start, settings, out, langsmith, may_fall_back=len(sources) == 1)
    results: list[Result] = []
    try:
        for outcome in run_slides(sources, start, timeout_s):
            result = outcome.value or Result(
                slide_id=outcome.slide.id,
                task=task.name,
                class_names=task.class_names,
                status="failed",
                reason=outcome.error or "",
                basis=brief.basis,
            )
            results.append(result)
            on_result(result)
    finally:
        if results:
            write_results(out, [result.row for result in results], task.class_ids)
    return results


def _check_region(region: Path | None, slide_count: int) -> None:
    if region is None or Path(region).is_dir():
        return
    if slide_count > 1:
        raise UsageError(
            "One --region file cannot serve several slides; give a folder of files named as the "
            "slides are."
        )
    from tools.slides.annotations import read_annotations

    read_annotations(Path(region))


def _start(settings: Settings, out: Path, langsmith: bool, *, may_fall_back: bool) -> Job[Result]:
    from agents.context import Context
    from graphs.pathfinder.single import diagnose_slide

    context = Context(settings)
    try:
        _ = context.team
    except ModelAccessError:
        if settings.encoder or settings.model or not may_fall_back:
            raise
        stderr.print(
            f"Hugging Face refused the default encoder, {DEFAULT_ENCODER}; going on with "
            f"{FALLBACK_ENCODER}, whose findings on histology are unreliable."
        )
        context = Context(replace(settings, encoder=FALLBACK_ENCODER))
        _ = context.team

    def job(source: SlideInput, report: Report) -> Result:
        context.report = report
        return diagnose_slide(source, context, out / source.id, to_langsmith=langsmith)

    return job
