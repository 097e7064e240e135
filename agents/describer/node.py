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
            views[message.artifact["trajectory"]].append(Box(*message.artifact["box"]))
    case = context.case(state)
    return {"trajectories": with_steps(case, context.team.describer, trajectories, views)}
