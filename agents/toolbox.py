"""The tools that PathFinder's agents call, whether a built-in policy or a chat model drives."""

from typing import Any

from langchain_core.tools import ToolException, tool
from langgraph.prebuilt import ToolRuntime

from agents.context import Context
from tools.slides.geometry import Box
from tools.slides.sources import TileError

# Tools are built once, and pydantic cannot describe the context, which it never sees anyway.
_Runtime = ToolRuntime[Any, Any]


@tool
def survey_slide(runtime: _Runtime) -> dict[str, float]:
    """Read all tissue at low power."""
    context: Context = runtime.context
    survey = context.survey(context.case(runtime.state))
    return {"mpp": survey.mpp, "tiles": survey.tiles}


@tool(response_format="content_and_artifact")
def view_region(
    x: int, y: int, width: int, height: int, trajectory: int, runtime: _Runtime
) -> tuple[str, dict[str, object]]:
    """Look at a box, in level-0 pixels, for a trajectory. A smaller box is a higher power."""
    context: Context = runtime.context
    case, box = context.case(runtime.state), Box(x, y, width, height)
    if min(width, height) < 1 or box.intersection(case.slide.bounds) != box:
        raise ToolException(f"The box is off the slide, which is {list(case.slide.bounds)}.")
    if not case.tissue.stained_share_in(box)[0]:
        raise ToolException("The box holds only glass; choose one on tissue.")
    try:
        if box not in case.known:
            case.picture(box)
    except TileError:
        case.slide.unreadable.add(box)
        raise ToolException("That part of the slide is corrupt; choose another.") from None
    return f"Read at {case.mpp_of(box):g} µm per pixel.", {"trajectory": trajectory, "box": box}


@tool(response_format="content_and_artifact")
def read_all_tissue(mpp: float, runtime: _Runtime) -> tuple[str, list[Box]]:
    """Read every tile of tissue at this scale, whatever the budget."""
    context: Context = runtime.context
    read = context.case(runtime.state).read_all_tissue(mpp)
    return f"Read {len(read)} tiles.", read


TOOLS = (survey_slide, view_region, read_all_tissue)
