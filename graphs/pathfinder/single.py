"""One slide through the graph, in this process."""

from dataclasses import fields
from pathlib import Path
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from agents.context import Context
from agents.state import CaseInput, CaseState
from graphs.pathfinder.graph import graph
from graphs.pathfinder.outputs import write_evidence, write_report
from graphs.pathfinder.result import Result, SlideFacts
from tools.cohorts.inputs import SlideInput
from tools.provenance import versions
from tools.slides.annotations import annotations_for
from tools.slides.slide import usable_cpus
from tools.traces.recording import record_trace
from tools.traces.records import TRACE_NAME


def diagnose_slide(
    source: SlideInput, context: Context, folder: Path, *, to_langsmith: bool = False
) -> Result:
    """Run the graph and write the slide's four files, `result.json` last."""
    start = case_input(source, context)
    try:
        case = context.case(start)  # a slide that cannot be opened leaves no files
        with record_trace(folder / TRACE_NAME, to_langsmith=to_langsmith) as config:
            result = examine(source, context, config)
        context.report("writing the report")
        write_evidence(folder, result, case)
        write_report(folder, result, case)
        result.save(folder)
        return result
    finally:
        context.close()


def case_input(source: SlideInput, context: Context) -> CaseInput:
    region = context.settings.region
    return {
        "slide": str(source.path),
        "mpp": source.mpp,
        "region": str(annotations_for(Path(region), source.id)) if region else None,
    }


def examine(source: SlideInput, context: Context, config: RunnableConfig) -> Result:
    """Run the graph, write nothing, and leave the case open."""
    start = case_input(source, context)
    config = config | {"max_concurrency": usable_cpus()}
    state = cast(CaseState, graph.invoke(start, config, context=context))
    case = context.case(start)
    slide = case.slide
    return Result(
        slide_id=source.id,
        task=context.task.name,
        class_names=context.task.class_names,
        **dict(state["verdict"]),
        basis=context.team.basis,
        findings_reliable=context.team.describer.is_reliable,
        triage=state["triage"],
        budget=case.budget,
        tiles_encoded=case.tiles_encoded,
        examined_fraction=round(case.tissue.seen_fraction(case.examined), 6),
        slide=SlideFacts(
            path=str(slide.path.resolve()),
            vendor=slide.layout.vendor,
            bounds=slide.bounds,
            mpp=slide.mpp,
            mpp_source=slide.scale.source,
            unreadable_tiles=len(slide.unreadable),
            has_icc_profile=slide.layout.icc_profile is not None,
        ),
        provenance=_provenance(context) | {"region": start.get("region")},
        trajectories=state.get("trajectories", []),
    )


def _provenance(context: Context) -> dict[str, Any]:
    chosen = {
        field.name: getattr(context.settings, field.name) for field in fields(context.settings)
    }
    return {
        "versions": versions(),
        "models": {"encoder": context.encoder.info.model_dump()},
        "settings": chosen
        | {"task": context.task.name, "budget": context.budget, "device": context.encoder.device},
        "scales": context.task.scales.model_dump(),
        "seed": context.settings.seed,
    }
