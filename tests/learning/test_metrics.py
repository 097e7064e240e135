import numpy as np
import pytest
from sklearn import metrics

from tools.learning.metrics import Predictions, Scorer

IDS = ("I", "II", "III")


def noisy(count=200, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    scores = np.exp(np.round(1.5 * np.eye(3)[labels] + rng.normal(size=(count, 3))))  # with ties
    probabilities = scores / scores.sum(axis=1, keepdims=True)
    patients = np.arange(count).astype(str)
    return Predictions(labels, probabilities, patients, probabilities.max(axis=1) > 0.7)


def test_figures_agree_with_scikit_learn_under_any_weights():
    found = noisy()
    weights = np.random.default_rng(1).integers(3, size=200).astype(float)
    ours = Scorer(found, IDS, ordered=True).figures(weights)
    truth, leading, by = found.labels, found.probabilities.argmax(1), {"sample_weight": weights}
    theirs = {
        "auc": metrics.roc_auc_score(truth, found.probabilities, multi_class="ovr", **by),
        "macro_f1": metrics.f1_score(truth, leading, average="macro", **by),
        "f1_II": metrics.f1_score(truth, leading, average=None, **by)[1],
        "accuracy": metrics.accuracy_score(truth, leading, **by),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, leading, **by),
        "weighted_kappa": metrics.cohen_kappa_score(truth, leading, weights="quadratic", **by),
        "brier": metrics.brier_score_loss(truth, found.probabilities, **by),
        "under_calls": np.average(leading < truth, weights=weights),
        "accuracy_when_called": np.average(leading == truth, weights=weights * found.called),
    }
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    labels = np.array([0] * 6 + [1] * 4)
    found = Predictions(labels, np.tile([0.9, 0.1], (10, 1)), labels.astype(str), labels < 0)
    estimates = Scorer(found, IDS[:2], ordered=False).estimates()
    assert estimates["calibration_error"].value == pytest.approx(0.3)
    assert "accuracy_when_called" not in estimates


def test_repeating_a_patient_does_not_narrow_the_interval():
    once = Scorer(noisy(), IDS, False).estimates()["accuracy"]
    thrice = Scorer(Predictions.pooled([noisy()] * 3), IDS, False).estimates()["accuracy"]
    assert once == thrice
    standard_error = np.sqrt(once.value * (1 - once.value) / 200)
    assert once.high - once.low == pytest.approx(2 * 1.96 * standard_error, rel=0.15)


def test_a_few_perfect_cases_leave_room_for_error():
    labels = np.array([0, 1] * 4)
    found = Predictions(labels, np.eye(2)[labels], np.arange(8).astype(str), labels >= 0)
    scorer = Scorer(found, IDS[:2], False)
    assert scorer.estimates()["accuracy"].low == pytest.approx(0.63, abs=0.01)
    assert scorer.estimates(minus=scorer)["accuracy"].high == 0
