"""`results.csv`: a row per slide, the same from every command that diagnoses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tools.cohorts.tables import read_table, write_table
from tools.errors import InputError

Status = Literal["diagnosed", "indeterminate", "failed"]
Basis = Literal["zero-shot", "trained"]

RESULTS_NAME = "results.csv"
FORMAT = 1
_COLUMNS = ("slide_id", "status", "diagnosis", "leading", "reason", "basis", "examined_fraction")


@dataclass(frozen=True)
class ResultRow:
    slide_id: str
    status: Status
    basis: Basis
    reason: str = ""
    diagnosis: str | None = None
    examined_fraction: float | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)

    @property
    def leading(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)


def check_same_classes(folder: Path, class_ids: Sequence[str]) -> None:
    """Refuse, before any work, a folder that holds another task's results."""
    _earlier_rows(folder / RESULTS_NAME, class_ids)


def write_results(folder: Path, rows: Iterable[ResultRow], class_ids: Sequence[str]) -> Path:
    """Add rows to the folder's table. Earlier runs' rows for other slides stay."""
    path = folder / RESULTS_NAME
    table = _earlier_rows(path, class_ids)
    for row in rows:
        table[row.slide_id] = {
            **{column: getattr(row, column) for column in _COLUMNS},
            **{f"p_{name}": round(float(p), 6) for name, p in row.probabilities.items()},
            "format": FORMAT,
        }
    write_table(path, table.values(), [*_COLUMNS, *(f"p_{name}" for name in class_ids), "format"])
    return path


def _earlier_rows(path: Path, class_ids: Sequence[str]) -> dict[str, Mapping[str, object]]:
    if not path.exists():
        return {}
    table = read_table(path, _COLUMNS)
    earlier_classes = {column[2:] for column in table.columns if column.startswith("p_")}
    if earlier_classes != set(class_ids) or "slide_id" not in table.columns:
        raise InputError(f"{path} holds another task's results; choose another --out.")
    return {row["slide_id"]: row.cells for row in table.rows}
