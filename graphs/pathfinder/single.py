"""One slide through the graph, in this process."""

from dataclasses import fields
from pathlib import Path
from typing import Any, cast

import numpy as np
from langchain_core.runnables import RunnableConfig

from agents.case import Case
from agents.context import Context
from agents.state import CaseInput, CaseState
from graphs.pathfinder.graph import graph
from graphs.pathfinder.outputs import write_evidence, write_report
from graphs.pathfinder.result import Importance, Result, SlideFacts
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


def examine(
    source: SlideInput, context: Context, config: RunnableConfig, *, stop_at_vote: bool = False
) -> Result:
    """Run the graph, write nothing, and leave the case open."""
    start = case_input(source, context)
    config = config | {"max_concurrency": usable_cpus()}
    stops = ["diagnosis"] if stop_at_vote else None
    state = cast(CaseState, graph.invoke(start, config, context=context, interrupt_after=stops))
    case = context.case(start)
    verdict, classifier = state["verdict"], context.brief.classifier
    trained_on_patient = classifier is not None and classifier.split.trained_on(source.id)
    if trained_on_patient:
        warning = "The model was trained on this patient, so the result is no test of it."
        verdict = verdict.model_copy(update={"reason": f"{verdict.reason} {warning}".strip()})
    return Result(
        slide_id=source.id,
        task=context.task.name,
        class_names=context.task.class_names,
        **dict(verdict),
        basis=context.brief.basis,
        findings_reliable=context.team.describer.is_reliable,
        triage=state["triage"],
        budget=case.effort.budget,
        tiles_encoded=case.tiles_encoded,
        examined_fraction=round(case.tissue.seen_fraction(list(case.examined)), 6),
        slide=SlideFacts.of(case.slide),
        provenance=_provenance(context) | {"region": start.get("region")},
        trajectories=state.get("trajectories", []),
        trained_on_patient=trained_on_patient,
        importance=_importance(case),
    )


def _importance(case: Case) -> Importance | None:
    if case.survey is None:
        return None
    # Cells that are a million times less likely to be drawn than the best are all alike.
    weights = np.maximum(case.survey.log_importance, case.survey.log_importance.max() - 14)
    values = (weights - weights.min()) / max(float(np.ptp(weights)), 1e-6)
    return Importance(boxes=case.cells, values=values.astype(float).round(3).tolist())


def _provenance(context: Context) -> dict[str, Any]:
    classifier = context.brief.classifier
    chosen = {
        field.name: getattr(context.settings, field.name) for field in fields(context.settings)
    }
    return {
        "versions": versions(),
        "models": {
            "encoder": context.encoder.info.model_dump(),
            "classifier": classifier
            and {
                "folder": str(Path(context.settings.model or "").resolve()),
                "fingerprint": classifier.fingerprint,
            },
        },
        "agents": dict(
            zip(("triage", "navigator", "diagnoser"), context.settings.chosen, strict=True)
        ),
        "settings": chosen
        | {
            "task": context.task.name,
            "budget": context.effort.budget,
            "device": context.encoder.device,
        },
        "scales": context.task.scales.model_dump(),
        "seed": context.settings.seed,
    }
