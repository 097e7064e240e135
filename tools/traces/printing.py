"""A trace as text."""

import json
from collections.abc import Iterator, Sequence

from tools.errors import UsageError
from tools.traces.records import RunRecord

# Run ids begin with the time, so it is their ends that differ.
_SHORT_ID = slice(-8, None)


def tree_lines(records: Sequence[RunRecord]) -> Iterator[str]:
    for record in records:
        tokens = sum(
            other.total_tokens
            for other in records
            if other.total_tokens and other.dotted_order.startswith(record.dotted_order)
        )
        label = f"{'  ' * record.depth}{record.name} ({record.run_type})"
        notes = [f"{tokens} tokens" if tokens else "", f"ERROR {record.error}" * bool(record.error)]
        line = f"{record.id[_SHORT_ID]}  {label:<44} {record.seconds:8.3f} s"
        yield "  ".join(filter(None, [line, *notes]))


def run_details(records: Sequence[RunRecord], wanted: str) -> str:
    """The inputs and outputs of the first run with this id, short id or name."""
    for record in records:
        if wanted in (record.id, record.id[_SHORT_ID], record.name):
            shown = record.model_dump(include={"id", "name", "inputs", "outputs", "error"})
            return json.dumps(shown, indent=2, ensure_ascii=False)
    raise UsageError(f"The trace has no run {wanted!r}; give an id or a name from its tree.")
