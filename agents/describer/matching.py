"""The default describer: it never writes, but picks the cited findings that match the view."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents.case import Case
from agents.describer.vocabulary import Vocabulary
from agents.evidence import Step
from tools.arrays import Floats
from tools.slides.geometry import Box

NO_FINDING = "no clear finding"
_FINDINGS_PER_VIEW = 2
_MIN_PROBABILITY = 0.3


@dataclass(frozen=True)
class MatchingDescriber:
    vocabulary: Vocabulary

    @property
    def is_reliable(self) -> bool:
        return self.vocabulary.encoder.info.knows_histology

    def describe(self, case: Case, boxes: Sequence[Box]) -> list[Step]:
        return [
            self._step(box, case.mpp_of(box), feature)
            for box, feature in zip(boxes, case.features(boxes), strict=True)
        ]

    def _step(self, box: Box, mpp: float, feature: Floats) -> Step:
        probabilities = self.vocabulary.probabilities(feature, mpp)
        label = self.vocabulary.labels[probabilities.argmax()]
        is_clear = probabilities.max() >= max(_MIN_PROBABILITY, 1.2 / len(probabilities))
        findings = self.vocabulary.best_findings(feature, mpp, label, _FINDINGS_PER_VIEW * is_clear)
        text = " ".join(finding.text for finding in findings)
        return Step(
            box=box,
            mpp=mpp,
            description=f"resembles: {text}" if text else NO_FINDING,
            sources=findings,
            scores={
                label: float(f"{p:.4g}")
                for label, p in zip(self.vocabulary.labels, probabilities, strict=True)
            },
            lesion=round(float(probabilities[self.vocabulary.is_lesion].sum()), 4),
        )
