"""The pooling and its doubts, on tiles placed exactly at real sentence vectors."""

import numpy as np

from agents.classifier.sentences import single_descriptions
from agents.classifier.zero_shot import ZeroShot
from knowledge.descriptions import naming
from knowledge.tasks import Task
from tools.arrays import softmax

NAMES = ["melanoma", "carcinoma", "lymphoma", "normal skin"]
TASK = Task(
    name="test",
    organ="skin",
    classes=[{"id": name, "name": name} for name in NAMES[:2]],
    mimics=[{"name": "lymphoma"}],
    zero_shot_encoders=["siglip"],
)


def decide(siglip, counts, task=TASK, **options):
    tiles = np.repeat(siglip.encode_texts([naming(name) for name in NAMES]), counts, axis=0)
    classifier = ZeroShot(task, single_descriptions(task), siglip, (1.0,), **options)
    return classifier.decide([[tiles]])[0], tiles


def test_a_class_scores_the_mean_of_its_top_tiles(siglip):
    decision, tiles = decide(siglip, [3, 2, 0, 50], top_k=4, as_in_paper=True)
    cosines = tiles @ siglip.encode_texts([naming(name) for name in NAMES[:2]]).T
    expected = softmax(siglip.info.logit_scale * np.sort(cosines, axis=0)[-4:].mean(axis=0))
    np.testing.assert_allclose(list(decision.probabilities.values()), expected, atol=1e-4)


def test_a_call_must_be_earned_and_stand_out(siglip):
    assert decide(siglip, [0, 12, 0, 200])[0].diagnosis == "carcinoma"
    unlisted = TASK.model_copy(update={"zero_shot_encoders": ()})
    assert "no published accuracy" in decide(siglip, [0, 12, 0, 200], unlisted)[0].reason
    assert "more like lymphoma" in decide(siglip, [0, 2, 20, 20])[0].reason
    assert "No class stands out" in decide(siglip, [0, 1, 0, 200])[0].reason


def test_a_worse_focus_withholds_a_lower_call(siglip):
    ordered = TASK.model_copy(update={"ordered": True})
    assert decide(siglip, [200, 0, 0, 0], ordered)[0].diagnosis == "melanoma"
    assert decide(siglip, [200, 10, 0, 0], ordered)[0].diagnosis != "melanoma"
