"""From each slide's measures to the table, with intervals from resampling patients."""

from collections.abc import Callable, Sequence

import numpy as np

from evals.ablation.measuring import Measured
from tools.learning.metrics import RESAMPLES

SMALL_LESION_SHARE = 0.05


def ablation_table(measured: Sequence[Measured], benign: str | None) -> list[list[str]]:
    """The first row is the header. A column that no slide has a value for is left out."""

    def on_lesion(slide: Measured, max_share: float = np.inf) -> float | None:
        if slide.views_on_lesion is None or (slide.lesion_share or 0) > max_share:
            return None
        return slide.views_on_lesion / max(1, slide.views)

    any_closed = any(slide.closed for slide in measured)
    columns: dict[str, tuple[Callable[[Measured], float | None], int]] = {
        "Accuracy": (lambda s: s.leading == s.label, 2),
        "Views on the lesion": (on_lesion, 3),
        "On lesions of 5% or less": (lambda s: on_lesion(s, SMALL_LESION_SHARE), 3),
        "Lesion found": (lambda s: None if s.views_on_lesion is None else s.views_on_lesion > 0, 2),
        "Benign closed": (lambda s: s.closed if any_closed and s.label == benign else None, 2),
        "Diseased closed": (lambda s: s.closed if any_closed and s.label != benign else None, 3),
        "Tiles encoded": (lambda s: s.tiles_encoded, 0),
        "Seconds": (lambda s: s.seconds, 1),
    }
    columns = {k: v for k, v in columns.items() if any(v[0](s) is not None for s in measured)}
    rows = [["Variant", *columns]]
    for name in dict.fromkeys(slide.variant for slide in measured):
        own = [slide for slide in measured if slide.variant == name]
        rows.append([name, *(_mean_with_interval(own, *column) for column in columns.values())])
    return rows


def _mean_with_interval(
    slides: Sequence[Measured], value_of: Callable[[Measured], float | None], digits: int
) -> str:
    known = [(s.patient, value) for s in slides if (value := value_of(s)) is not None]
    if not known:
        return ""
    patients, values = zip(*known, strict=True)
    index = np.unique(patients, return_inverse=True)[1]
    sums, counts = np.bincount(index, np.array(values, float)), np.bincount(index)
    draws = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    low, high = np.percentile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5])
    if isinstance(values[0], bool) and low == high:  # resampling cannot invent the other outcome
        bound = 0.025 ** (1 / len(sums))
        low, high = (bound, 1) if low else (0, 1 - bound)
    return f"{np.mean(values):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
