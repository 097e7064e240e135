"""How a GMATG run came by its sentences, gathered from its trace."""

from pathlib import Path
from typing import Any

from tools.errors import InputError
from tools.traces.records import RunRecord
from tools.viewer.trace_tree import read_tree


def read_drafting(trace: Path) -> list[dict[str, Any]]:
    """Each finished class's outcome (plan, sentences, rejections), with every draft written."""
    classes: list[dict[str, Any]] = []
    within = None
    try:
        for index, record in enumerate(read_tree(trace).records):
            if record.name == "describe" and record.outputs:
                classes.append(_outcome(record))
                within = record.dotted_order
            elif record.name == "generate" and within and record.dotted_order.startswith(within):
                classes[-1]["drafts"] += [each | {"run": index} for each in _new_drafts(record)]
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{trace} is not a trace of graphs.gmatg; see its Trace tab.") from None
    return classes


def _outcome(record: RunRecord) -> dict[str, Any]:
    outcome: dict[str, Any] = record.outputs["outcomes"][0]
    rejected, warnings = _entries(outcome["rejected"]), outcome["warnings"]
    if len(rejected) < len(outcome["rejected"]):
        warnings = [*warnings, "More were dropped than the trace keeps; see the run's report."]
    return outcome | {"drafts": [], "rejected": rejected, "warnings": warnings}


def _entries(listed: list[Any]) -> list[dict[str, Any]]:
    """Without the line of text that ends a list which the trace cut short."""
    return [each for each in listed if isinstance(each, dict)]


def _new_drafts(record: RunRecord) -> list[dict[str, Any]]:
    """The agent returns its round's earlier drafts again, ahead of the new ones."""
    drafts = (record.outputs or {}).get("drafts", [])[len(record.inputs.get("drafts", [])) :]
    return [draft | {"round": record.inputs.get("round", 1)} for draft in _entries(drafts)]
