"""The describer's turn: one batch for all the views that the tools have just read."""

from langchain_core.messages import ToolMessage
from langgraph.runtime import Runtime

from agents.context import Context
from agents.state import CaseState, Update
from tools.slides.geometry import Box


def describer(state: CaseState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    views = [
        (message.artifact["trajectory"], Box(*message.artifact["box"]))
        for message in state["messages"]
        if isinstance(message, ToolMessage) and message.artifact
    ]
    steps = {step.box: step for each in state["trajectories"] for step in each.steps}
    if new := list(dict.fromkeys(box for _, box in views if box not in steps)):
        described = context.team.describer.describe(context.case(state), new)
        steps.update(zip(new, described, strict=True))
    return {
        "trajectories": [
            each.model_copy(
                update={"steps": each.steps + [steps[box] for who, box in views if who == index]}
            )
            for index, each in enumerate(state["trajectories"])
        ]
    }
