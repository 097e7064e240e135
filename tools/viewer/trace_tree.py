"""A trace as light rows for a waterfall; inputs and outputs are sent one run at a time."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from tools.slides.geometry import Box
from tools.traces.records import RunRecord, read_trace
from tools.viewer.run_files import NotFoundError, cached_by_file


class TraceTree:
    def __init__(self, records: list[RunRecord]) -> None:
        self.records = records

    def rows(self) -> list[dict[str, Any]]:
        """Parents first. The runs of a killed trace whose parents never ended move up."""
        began = min((record.start_time for record in self.records), default=None)
        rows: list[dict[str, Any]] = []
        above: list[int] = []
        for index, record in enumerate(self.records):
            while above and not record.dotted_order.startswith(
                self.records[above[-1]].dotted_order + "."
            ):
                above.pop()
            for ancestor in above:
                rows[ancestor]["tokens"] += record.total_tokens
            rows.append(
                {
                    "name": record.name,
                    "type": record.run_type,
                    "parent": above[-1] if above else None,
                    "depth": len(above),
                    "start": (record.start_time - (began or record.start_time)).total_seconds(),
                    "seconds": record.seconds,
                    "tokens": record.total_tokens,
                    "failed": bool(_error(record)),
                    "box": (box := _box(record)),
                    "trajectory": box and record.inputs.get("trajectory"),
                }
            )
            above.append(index)
        return rows

    def details(self, index: int) -> dict[str, Any]:
        if not 0 <= index < len(self.records):
            raise NotFoundError("The trace has no such run; reload the page.")
        return self.records[index].model_dump(mode="json") | {"error": _error(self.records[index])}

    def search(self, query: str) -> list[int]:
        """The runs whose name, type, id, error, inputs or outputs hold every word."""
        words = [to_json(word).decode()[1:-1] for word in query.casefold().split()]
        return [i for i, text in enumerate(self._texts) if all(word in text for word in words)]

    @cached_property
    def _texts(self) -> list[str]:
        return [
            to_json([each.name, each.run_type, each.id, each.error, each.inputs, each.outputs])
            .decode()
            .casefold()
            for each in self.records
        ]


@cached_by_file(2)
def read_tree(path: Path) -> TraceTree:
    return TraceTree(read_trace(path))


def _error(record: RunRecord) -> str | None:
    """A tool may hand its error to the agent as a message, and then its run has none."""
    message = record.outputs.get("output") if isinstance(record.outputs, dict) else None
    if not record.error and isinstance(message, dict) and message.get("status") == "error":
        return str(message.get("content"))
    return record.error


def _box(record: RunRecord) -> Box | None:
    """The box that a tool says it showed, or else the one that it was asked for."""
    if record.run_type != "tool" or not isinstance(record.inputs, dict):
        return None
    try:
        values = record.outputs["output"]["artifact"]["box"]
    except (LookupError, TypeError):
        values = [record.inputs.get(name) for name in Box._fields]
    is_box = isinstance(values, list) and [type(value) for value in values] == [int] * 4
    return Box(*values) if is_box and min(values[2:]) > 0 else None
