"""When triage may close a case as benign, as held-out slides show."""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

MIN_SENSITIVITY = CONFIDENCE = 0.95
_BENIGN_QUANTILE = 0.9
_MIN_BENIGN_CLOSED = 0.25


class Closing(BaseModel):
    malignant_patients: int
    below_logit: float | None = None
    """A case whose risk over all tissue is lower is closed. None if that was not earned."""
    max_survey_risk: float = 1.0
    """Above this, reading all tissue is unlikely to close the case, so it is not tried."""
    benign_closed: float = 0.0
    """The share of held-out benign slides under `below_logit`."""

    @property
    def is_worth_trying(self) -> bool:
        """Each try reads all tissue, which can take thirty times as long as a diagnosis."""
        return self.below_logit is not None and self.benign_closed >= _MIN_BENIGN_CLOSED

    def __str__(self) -> str:
        if self.below_logit is None:
            return (
                f"Triage closes no case: a {CONFIDENCE:.0%} lower bound of {MIN_SENSITIVITY:.0%} "
                "on its sensitivity takes 59 held-out patients with disease and some without, and "
                f"there were {self.malignant_patients} with disease."
            )
        if not self.is_worth_trying:
            return (
                f"Triage could safely close only {self.benign_closed:.0%} of held-out benign "
                "slides, so by default it does not read slides whole to try."
            )
        return (
            f"Triage may close benign cases: {self.benign_closed:.0%} of the held-out ones, with a "
            f"sensitivity of {MIN_SENSITIVITY:.0%} or more on {self.malignant_patients} patients."
        )


def fit_closing(malignant: ArrayLike, benign: ArrayLike, benign_survey_risks: ArrayLike) -> Closing:
    """From the risk logit of each diseased patient's least suspicious slide, and of benign slides.

    With the threshold at the k-th lowest diseased score, the chance that more than 5% of new
    diseased cases fall below it is a binomial tail, so the bound holds although the same
    patients chose the threshold. Lowering it to what benign slides need only adds to that.
    """
    from scipy.stats import binom

    diseased, healthy = np.sort(malignant), np.asarray(benign)
    tails = binom.cdf(np.arange(len(diseased)), len(diseased), 1 - MIN_SENSITIVITY)
    if not len(healthy) or not (tails <= 1 - CONFIDENCE).any():
        return Closing(malignant_patients=len(diseased))
    # The lowest score, not the highest that the bound allows: a miss costs far more than a review.
    threshold = min(diseased[0], np.quantile(healthy, _BENIGN_QUANTILE))
    return Closing(
        malignant_patients=len(diseased),
        below_logit=float(threshold),
        max_survey_risk=float(np.quantile(np.asarray(benign_survey_risks), _BENIGN_QUANTILE)),
        benign_closed=float((healthy < threshold).mean()),
    )
