"""Untrained triage: it gives a risk and an importance map, and closes no case."""

from dataclasses import dataclass

import numpy as np

from agents.case import Case, Survey
from agents.describer.vocabulary import Vocabulary
from agents.evidence import Assessment
from agents.triage.organ import other_organ
from agents.triage.planning import nearest_tiles, plan_survey
from tools.arrays import softmax, standardised
from tools.slides.tiles import encode_boxes

# In deviations of the slide's own scores, since encoders differ widely in logit scale.
_SHARPNESS = 1.5
_RISK_TILES = 3


@dataclass(frozen=True)
class ZeroShotTriage:
    vocabulary: Vocabulary

    def survey(self, case: Case) -> Survey:
        mpp, planned = plan_survey(case)

        def show(done: int) -> None:
            case.report(f"survey, tile {done} of {len(planned)}")

        tiles, features = encode_boxes(case.slide, case.encoder, planned, show)
        case.tiles_encoded += len(tiles)
        logits, is_lesion = self.vocabulary.logits(features, mpp), self.vocabulary.is_lesion
        log_odds = np.logaddexp.reduce(logits[:, is_lesion], axis=1) - np.logaddexp.reduce(
            logits[:, ~is_lesion], axis=1
        )
        tile_of_cell = nearest_tiles(case, tiles)
        is_harmful = is_lesion & (np.array(self.vocabulary.labels) != self.vocabulary.task.benign)
        risks = softmax(logits)[np.unique(tile_of_cell)][:, is_harmful].sum(axis=1)
        return Survey(
            mpp,
            tiles,
            features,
            tile_of_cell,
            log_importance=_SHARPNESS * standardised(log_odds[tile_of_cell])
            + np.log(case.tissue.share_in(case.cells)),
            risk=round(float(np.sort(risks)[-_RISK_TILES:].mean()), 4),
        )

    def assess(self, case: Case, survey: Survey, assessment: Assessment) -> Assessment:
        if not case.encoder.info.knows_histology:
            return assessment
        seen = other_organ(case.encoder, self.vocabulary.task, survey.features[survey.tile_of_cell])
        return assessment.model_copy(
            update={"organ": "differs" if seen else "fits", "organ_seen": seen}
        )
