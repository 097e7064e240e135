"""The describer's turn: one batch for all the views that the tools have just read."""

from langchain_core.messages import ToolMessage
from langgraph.runtime import Runtime

from agents.context import Context
from agents.navigator.walking import with_steps
from agents.state import CaseState, Update
from tools.slides.geometry import Box


def describer(state: CaseState, runtime: Runtime[Context]) -> Update:
    context, trajectories = runtime.context, state["trajectories"]
    views: list[list[Box]] = [[] for _ in trajectories]
    for message in state["messages"]:
        if isinstance(message, ToolMessage) and message.artifact:
            box, index = Box(*message.artifact["box"]), message.artifact["trajectory"]
            if index is None:  # to whichever has seen least, and only once
                if any(box in boxes for boxes in views):
                    continue
                counts = [
                    len(e.steps) + len(new) for e, new in zip(trajectories, views, strict=True)
                ]
                index = counts.index(min(counts))
            views[index].append(box)
    case = context.case(state)
    trajectories = with_steps(case, context.team.describer, trajectories, views)
    return {"trajectories": trajectories, "usage": context.meter.usage.model_copy()}
