"""The diagnosis agent's turns: it votes and, before any benign call, reads all tissue."""

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.runtime import Runtime

from agents.context import Context
from agents.diagnosis.rules import (
    CREDIBLE_FOCUS,
    by_class,
    reach_verdict,
    worse_classes,
    worse_focus,
)
from agents.evidence import Verdict
from agents.state import CaseState, Update, calling
from tools.slides.geometry import LEVEL_TOLERANCE, Box

_MAX_FOCI = 10


def diagnosis(state: CaseState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    if refusal := state["triage"].refusal:
        return {"verdict": Verdict(status="indeterminate", reason=refusal)}
    if "verdict" in state:
        return {"verdict": _confirm_benign(state, context), "messages": []}
    update = _vote(state, context)
    if context.task.benign is None or update["verdict"].diagnosis != context.task.benign:
        return update
    arguments = {"mpp": context.task.scales.benign_mpp}
    update["messages"] = calling(ToolCall(name="read_all_tissue", args=arguments, id="all-tissue"))
    return update


def _vote(state: CaseState, context: Context) -> Update:
    task, trajectories = context.task, list(state["trajectories"])
    voters = {
        index: steps
        for index, each in enumerate(trajectories)
        if (steps := [step for step in each.steps if step.supported])
    }
    if not voters:
        reason = "No view gave a supported finding; check the slide and the describer."
        return {"verdict": Verdict(status="indeterminate", reason=reason)}
    ballot = context.team.diagnoser.weigh(context.case(state), list(voters.values()))
    for index, probabilities in zip(voters, ballot.by_trajectory, strict=True):
        trajectories[index] = trajectories[index].model_copy(
            update={
                "vote": task.class_ids[probabilities.argmax()],
                "probabilities": by_class(task, probabilities),
            }
        )
    verdict = reach_verdict(task, state["triage"], trajectories, ballot)
    return {"trajectories": trajectories, "verdict": verdict}


def _confirm_benign(state: CaseState, context: Context) -> Verdict:
    task, case, verdict = context.task, context.case(state), state["verdict"]
    answer = state["messages"][-1]
    tiles = [Box(*box) for box in answer.artifact] if isinstance(answer, ToolMessage) else []
    views = context.team.describer.describe(case, tiles)
    worse = worse_classes(task, verdict.most_like)
    foci = sorted(views, key=lambda view: -view.share_of(worse))[:_MAX_FOCI]

    reason = worse_focus(task, verdict.most_like, foci)
    if case.slide.unreadable:
        reason = reason or "Part of the slide is unreadable, so it cannot be called benign."
    if case.slide.mpp > task.scales.benign_mpp * (1 + LEVEL_TOLERANCE):
        reason = reason or (
            f"A benign call needs {task.scales.benign_mpp:g} µm per pixel; give a finer scan."
        )
    if reason is None:
        return verdict
    return verdict.model_copy(
        update={
            "status": "indeterminate",
            "diagnosis": None,
            "reason": reason,
            "foci": [
                focus.model_copy(update={"box": focus.box.intersection(case.slide.bounds)})
                for focus in foci
                if focus.share_of(worse) >= CREDIBLE_FOCUS
            ],
        }
    )
