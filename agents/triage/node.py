"""Triage's turns: it turns the slide away or calls for a survey, and then assesses the survey."""

from langchain_core.messages import ToolCall
from langgraph.runtime import Runtime

from agents.context import Context
from agents.evidence import Assessment
from agents.state import CaseState, Update, calling
from tools.slides.stain import refusal


def triage(state: CaseState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    case = context.case(state)
    if "triage" not in state:
        measured = Assessment(
            stain=case.tissue.stain.value,
            tissue_mm2=round(case.tissue.area_mm2, 4),
            refusal=refusal(case.tissue.stain),
        )
        survey_call = ToolCall(name="survey_slide", args={}, id="survey")
        return {"triage": measured, "messages": [] if measured.refusal else calling(survey_call)}
    survey = context.survey(case)
    surveyed = state["triage"].model_copy(
        update={"risk": survey.risk, "survey_mpp": survey.mpp, "survey_tiles": len(survey.tiles)}
    )
    return {"triage": context.team.triage.assess(case, survey, surveyed), "messages": []}
