"""How to read a label sheet; the commands that take one share these options."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter


@Parameter(name="*", group="Label sheet")
@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    slide_column: str | None = None
    """The column of slide ids or file names, if it has an unusual name."""
    label_column: str | None = None
    """The column of labels."""
    patient_column: str | None = None
    """The column of patients."""
    site_column: str | None = None
    """The column of hospitals."""
    label_map: Annotated[tuple[str, ...], Parameter(name=["--map", "--label-map"])] = ()
    """LABEL=CLASS, such as 0=KIRC; repeat it for each label."""
    ignore_label: tuple[str, ...] = ()
    """Leave out the rows with this label; may be repeated."""
    each_slide_is_a_patient: bool = False
    """Say that no two slides share a patient, where the sheet names none."""
