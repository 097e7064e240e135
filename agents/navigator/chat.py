"""A chat model as navigator (supplement, 8): it sees the overview and calls the tools itself."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from agents.case import Case
from agents.navigator.grid import GRID, grid_squares
from knowledge.tasks import Task
from prompts import load_prompt
from tools.arrays import Pixels, resize
from tools.chat.pictures import image_block
from tools.slides.geometry import Box

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

_OVERVIEW_PX = 768
_LISTED_SQUARES = 40
_LINE, _VIEW = (90, 90, 90), (0, 150, 0)


@dataclass(frozen=True)
class ChatNavigator:
    task: Task
    model: "BaseChatModel"
    question: str | None = None

    def max_views(self, case: Case) -> int:
        return case.effort.trajectories * case.steps

    def take_turn(
        self,
        case: Case,
        conversation: Sequence[AnyMessage],
        seen: Sequence[Box],
        tools: Sequence[dict[str, object]],
    ) -> AIMessage:
        """The picture is attached here, as the request goes, and never enters the state."""
        counts = np.bincount(grid_squares(case))
        richest = np.argsort(-counts, kind="stable")[
            : min(_LISTED_SQUARES, np.count_nonzero(counts))
        ]
        prompt = load_prompt(
            "navigator_chat",
            organ=self.task.organ,
            classes="; ".join(self.task.class_names.values()),
            question=f" Above all, answer this: {json.dumps(self.question)}"
            if self.question
            else "",
            grid=GRID,
            bounds=list(case.slide.bounds),
            squares=[list(divmod(square, GRID)) for square in sorted(richest.tolist())],
            views=self.max_views(case),
        )
        opening = HumanMessage(
            [image_block(_gridded(case, seen)), {"type": "text", "text": prompt}]
        )
        return self.model.invoke([opening, *conversation], tools=list(tools))


def _gridded(case: Case, seen: Sequence[Box]) -> Pixels:
    picture = resize(case.tissue.overview, (_OVERVIEW_PX, _OVERVIEW_PX)).copy()
    step = _OVERVIEW_PX // GRID
    picture[::step], picture[:, ::step] = _LINE, _LINE
    for index in range(GRID):
        for corner in ((index * step + 3, 14), (3, index * step + 14)):
            cv2.putText(picture, str(index), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0))
    to_picture = _OVERVIEW_PX / np.tile(case.tissue.mask.shape[::-1], 2)
    for left, top, right, bottom in (
        (case.tissue.on_overview(seen) * to_picture).astype(int).tolist()
    ):
        cv2.rectangle(picture, (left, top), (right, bottom), _VIEW, 2)
    return picture
