"""The trained classifier, as PathFinder's agents use it: on single views, and on sets of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from knowledge.tasks import Task
from tools.arrays import Floats, softmax

if TYPE_CHECKING:
    from agents.classifier.model import TrainedModel


@dataclass(frozen=True)
class LearnedScores:
    model: "TrainedModel"
    unseen: str | None = None
    """A held-out patient: only what never trained on them answers, which is fit to calibrate on."""

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def members(self) -> list[int]:
        record = self.model.record
        if self.unseen is None:
            return list(range(record.recipe.members))
        return list(record.split.blind_members(self.unseen))

    def evidence(self, features: Floats, mpp: float | None = None) -> Floats:
        """A row of class logits for each tile."""
        return self.model.score_tiles(features, self._scale(mpp), self.unseen).evidence

    def lesion_logits(self, evidence: Floats) -> Floats:
        """The log odds of disease; with no benign class, of a tile that decides between classes."""
        if self.task.benign is None:
            classes = evidence.shape[-1]
            margin = (softmax(evidence).max(axis=-1) * classes - 1) / (classes - 1)
            margin = margin.clip(1e-4, 1 - 1e-4)
            return np.asarray(np.log(margin / (1 - margin)), np.float32)
        benign = self.task.class_ids.index(self.task.benign)
        diseases = np.logaddexp.reduce(np.delete(evidence, benign, axis=-1), axis=-1)
        return np.asarray(diseases - evidence[..., benign], np.float32)

    def pooled_logits(self, features: Floats) -> Floats:
        return self.model.scale_logits(features, self._scale(None), self.unseen)

    def _scale(self, mpp: float | None) -> int:
        return self.model.nearest_scale(mpp or self.task.scales.view_mpp)
