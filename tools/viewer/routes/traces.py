"""The trace of a slide's run or of a GMATG run."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query

from tools.traces.records import TRACE_NAME
from tools.viewer.run_files import file_in
from tools.viewer.trace_tree import TraceTree, read_tree
from tools.viewer.workspace import Visiting

router = APIRouter(prefix="/{kind}/{folder}/{name}/trace")


def _tree(
    kind: Literal["slides", "descriptions"], folder: int, name: str, visit: Visiting
) -> TraceTree:
    if kind == "descriptions":
        return read_tree(visit.workspace.folder(folder).description_trace(name))
    run = visit.slide_run(folder, name)
    visit.reveal(name)
    return read_tree(file_in(run, TRACE_NAME))


_Tree = Annotated[TraceTree, Depends(_tree)]


@router.get("")
def rows(tree: _Tree) -> list[dict[str, Any]]:
    return tree.rows()


@router.get("/search")
def search(tree: _Tree, words: Annotated[str, Query(max_length=500)]) -> list[int]:
    return tree.search(words)


@router.get("/{index}")
def details(tree: _Tree, index: int) -> dict[str, Any]:
    return tree.details(index)
