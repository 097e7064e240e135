"""Classify whole slides from all their tiles: zero-shot, or with a trained model."""

from graphs.classify.cohort import classify
from graphs.classify.result import Classification
from graphs.classify.settings import ClassifySettings

__all__ = ["Classification", "ClassifySettings", "classify"]
