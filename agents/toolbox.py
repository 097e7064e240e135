"""The tools that PathFinder's agents call, whether a built-in policy or a chat model drives."""

import json
from typing import Annotated, Any

import numpy as np
from langchain_core.tools import ToolException, tool
from langgraph.prebuilt import ToolRuntime
from pydantic import Field

from agents.context import Context
from agents.navigator.grid import GRID, grid_squares
from tools.slides.geometry import Box
from tools.slides.sources import TileError

# Tools are built once, and pydantic cannot describe the context, which it never sees anyway.
_Runtime = ToolRuntime[Any, Any]
_View = tuple[str, dict[str, object]]
_Index = Annotated[int, Field(ge=0, lt=GRID)]
_PASSAGES, _PASSAGE_CHARS = 3, 700
_MIN_SIDE_PX = 32


@tool
def survey_slide(runtime: _Runtime) -> dict[str, float]:
    """Read all tissue at low power."""
    context: Context = runtime.context
    survey = context.survey(context.case(runtime.state))
    return {"mpp": survey.mpp, "tiles": survey.tiles}


@tool(response_format="content_and_artifact")
def view_region(
    x: int,
    y: int,
    width: int,
    height: int,
    runtime: _Runtime,
    trajectory: Annotated[int | None, Field(description="Leave this out.")] = None,
) -> _View:
    """Look at a box, in level-0 pixels. A smaller box is a higher power."""
    return _view(runtime, Box(x, y, width, height), trajectory)


@tool(response_format="content_and_artifact")
def view_square(row: _Index, column: _Index, runtime: _Runtime) -> _View:
    """Look at the most promising field in a square of the overview's grid."""
    context: Context = runtime.context
    case = context.case(runtime.state)
    inside = np.flatnonzero(grid_squares(case) == row * GRID + column)
    if not len(inside):
        raise ToolException("The square holds only glass; choose one of those listed.")
    best = inside[context.survey(case).log_importance[inside].argmax()]
    return _view(runtime, case.cells[best], None)


@tool(response_format="content_and_artifact")
def read_all_tissue(mpp: float, runtime: _Runtime) -> tuple[str, list[Box]]:
    """Read every tile of tissue at this scale, whatever the budget."""
    context: Context = runtime.context
    read = context.case(runtime.state).read_all_tissue(mpp)
    return f"Read {len(read)} tiles.", read


@tool
def search_library(query: Annotated[str, Field(max_length=500)], runtime: _Runtime) -> str:
    """Find what the books say on a topic."""
    context: Context = runtime.context
    return json.dumps(
        [
            {"book": each.title, "page": each.page, "text": each.text[:_PASSAGE_CHARS]}
            for each in context.search_library(query, _PASSAGES)
        ],
        ensure_ascii=False,
    )


def _view(runtime: _Runtime, box: Box, trajectory: int | None) -> _View:
    context: Context = runtime.context
    case, trajectories = context.case(runtime.state), runtime.state.get("trajectories", [])
    if box.intersection(case.slide.bounds) != box:
        raise ToolException(f"The box is off the slide, which is {list(case.slide.bounds)}.")
    if min(box.width, box.height) < min(_MIN_SIDE_PX, *case.slide.bounds[2:]):
        raise ToolException(f"The box is too small; give {case.tile_px} pixels a side or more.")
    if not case.tissue.stained_share_in(box)[0]:
        raise ToolException("The box holds only glass; choose one on tissue.")
    if "conversation" in runtime.state:  # a chat model's views are dealt out by the describer
        trajectory = None
        if any(step.box == box for each in trajectories for step in each.steps):
            raise ToolException("That view has been taken already; choose another.")
    try:
        if box not in case.known:
            case.picture(box)
    except TileError:
        case.slide.unreadable.add(box)
        raise ToolException("That part of the slide is corrupt; choose another.") from None
    return f"Read at {case.mpp_of(box):g} µm per pixel.", {"trajectory": trajectory, "box": box}


CHAT_TOOLS = (view_square, view_region, search_library)
TOOLS = (survey_slide, read_all_tissue, *CHAT_TOOLS)
