"""Classify whole slides from all their tiles: zero-shot, or with a trained model."""

from graphs.classify.cohort import classify, classify_each
from graphs.classify.result import Classification
from graphs.classify.settings import ClassifySettings
from tools.cohorts.runner import Running

__all__ = ["Classification", "ClassifySettings", "Running", "classify", "classify_each"]
