"""What the nodes share: the settings, the data, and the model as it takes shape."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from agents.classifier.sentences import Descriptions, Problem
from graphs.train.data import LabelledData, Say
from graphs.train.settings import DataSettings, TrainSettings
from knowledge.descriptions import load_descriptions
from tools.cohorts.cohort import given_parts
from tools.learning.bags import Ints, Names
from tools.models.hub import pick_device

if TYPE_CHECKING:
    from agents.classifier.model import TrainedModel
    from agents.classifier.record import Part
    from tools.learning.metrics import Predictions

_CHECKPOINTS_NAME = ".checkpoints"


@dataclass
class TrainContext:
    data_settings: DataSettings
    settings: TrainSettings

    def __post_init__(self) -> None:
        self.say: Say = lambda line: None
        self.out = Path(self.settings.out)
        self.model: TrainedModel
        self.predictions: dict[Part, Predictions] = {}

    @cached_property
    def data(self) -> LabelledData:
        return LabelledData(self.data_settings, self.out, self.say)

    @cached_property
    def device(self) -> str:
        return pick_device(self.data_settings.device)

    @cached_property
    def descriptions(self) -> Descriptions:
        path = self.settings.descriptions
        return load_descriptions(self.data.task, Path(path) if path else None)

    @cached_property
    def problem(self) -> Problem:
        return self.data.problem(self.descriptions)

    @cached_property
    def parts(self) -> Names:
        """For each slide of the cohort: train, val, test, or empty."""
        cohort = self.data.cohort
        return given_parts(cohort.slides, cohort.examples.patients, self.settings.splits)[0]

    def rows(self, *parts: str) -> Ints:
        return np.flatnonzero(np.isin(self.parts, parts))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that would change the model."""
        settings, data = self.settings, self.data
        facts = (data.cohort.digest, self.parts.tolist(), data.task, self.descriptions)
        choices = (settings.classifier, settings.seed, version("pathfinder-gmat"))
        return hashlib.sha256(repr((facts, choices)).encode()).hexdigest()[:16]

    @property
    def checkpoints(self) -> Path:
        return self.out / _CHECKPOINTS_NAME / self.fingerprint
