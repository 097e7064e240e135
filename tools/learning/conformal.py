"""Conformal sets: the classes that a case cannot rule out. One class alone is a call."""

import math

import numpy as np

from tools.arrays import Mask
from tools.learning.bags import Doubles, Ints

ERROR_RATE = 0.05
MIN_PATIENTS = math.ceil(1 / ERROR_RATE) - 1
"""With fewer, no threshold can promise the error rate."""


def conformal_sets(probabilities: Doubles, threshold: float) -> Mask:
    """The classes at or above the threshold, and always the leading one."""
    leading = probabilities.max(axis=-1, keepdims=True)
    return np.asarray(probabilities >= np.minimum(threshold, leading))


def fit_threshold(probabilities: Doubles, labels: Ints, weights: Doubles) -> float:
    """The highest threshold at which held-out sets cover the truth and calls are right.

    Split conformal prediction bounds the share of all cases whose set misses the truth. That
    says little about the cases that are called, so the sets are widened until those too are
    wrong rarely enough. Widening keeps the first bound. Zero means that no call is earned.
    """
    truth = probabilities[np.arange(len(labels)), labels]
    order = np.argsort(truth)
    may_miss = ERROR_RATE * (weights.sum() + 1) - 1 + 1e-9
    if may_miss < 0:
        return 0.0
    covering = truth[order][np.searchsorted(weights[order].cumsum(), may_miss, side="right")]

    # A case is called when its runner-up falls below the threshold.
    runner_up = np.sort(probabilities, axis=1)[:, -2]
    order = np.argsort(runner_up)
    wrong = weights * (probabilities.argmax(axis=1) != labels)
    candidates = np.append(runner_up[runner_up < covering], covering)
    called = np.searchsorted(runner_up[order], candidates)
    calls, errors = (np.r_[0, each[order].cumsum()][called] for each in (weights, wrong))
    return float(candidates[errors_are_rare(errors, calls)].max(initial=0.0))


def errors_are_rare(errors: Doubles | float, calls: Doubles | float) -> Mask:
    """Whether calls keep to the error rate with one more error and a standard error to spare."""
    return np.asarray(errors + np.sqrt(errors) + 1 <= ERROR_RATE * (calls + 1) + 1e-9)
