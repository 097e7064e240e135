"""PathFinder's wiring: triage, then navigator ⇄ describer, then diagnosis."""

from langchain_core.tools import ToolException
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime

from agents.answerer.node import answerer
from agents.context import Context
from agents.describer.node import describer
from agents.diagnosis.node import diagnosis
from agents.navigator.node import navigator
from agents.state import CaseInput, CaseState
from agents.toolbox import TOOLS
from agents.triage.node import triage


def after_triage(state: CaseState) -> str:
    if state["messages"]:
        return "tools"
    return "diagnosis" if state["triage"].refusal or state["triage"].closed else "navigator"


def after_navigator(state: CaseState) -> str:
    return "tools" if state["messages"] else "diagnosis"


def after_tools(state: CaseState) -> str:
    if "verdict" in state:
        return "diagnosis"
    return "describer" if "round" in state else "triage"


def after_diagnosis(state: CaseState, runtime: Runtime[Context]) -> str:
    if state["messages"]:
        return "tools"
    return "answerer" if runtime.context.settings.ask else END


def _tool_error(error: ToolException) -> str:
    return str(error)


builder = StateGraph(CaseState, context_schema=Context, input_schema=CaseInput)
builder.add_node(triage)
builder.add_node(navigator)
builder.add_node(describer)
builder.add_node(diagnosis)
builder.add_node(answerer)
builder.add_node("tools", ToolNode(TOOLS, handle_tool_errors=_tool_error))
builder.add_edge(START, "triage")
builder.add_conditional_edges("triage", after_triage, ["tools", "navigator", "diagnosis"])
builder.add_conditional_edges("navigator", after_navigator, ["tools", "diagnosis"])
builder.add_conditional_edges("tools", after_tools, ["triage", "describer", "diagnosis"])
builder.add_edge("describer", "navigator")
builder.add_conditional_edges("diagnosis", after_diagnosis, ["tools", "answerer", END])
builder.add_edge("answerer", END)

graph = builder.compile(name="pathfinder")
