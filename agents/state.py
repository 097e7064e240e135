"""The state of PathFinder's graph."""

from typing import NotRequired, Required, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, ToolCall

from agents.evidence import Assessment, Trajectory, Verdict


class CaseInput(TypedDict):
    slide: str
    mpp: NotRequired[float | None]
    region: NotRequired[str | None]


class CaseState(TypedDict, total=False):
    slide: Required[str]
    mpp: float | None
    region: str | None
    messages: list[AnyMessage]
    """Only the latest tool calls or their answers; the trace keeps the history."""
    triage: Assessment
    round: int
    trajectories: list[Trajectory]
    verdict: Verdict


class Update(TypedDict, total=False):
    """What a node changes."""

    messages: list[AnyMessage]
    triage: Assessment
    round: int
    trajectories: list[Trajectory]
    verdict: Verdict


def calling(*calls: ToolCall) -> list[AnyMessage]:
    """A built-in agent acts as a chat model does: by a message that holds tool calls."""
    return [AIMessage("", tool_calls=list(calls))] if calls else []
