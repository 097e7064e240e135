"""From labelled bags to a calibrated model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agents.classifier.calls import as_predictions, fit_call_rule
from agents.classifier.fitting import fit_network, hide_patients
from agents.classifier.model import TrainedModel
from agents.classifier.recipes import Design, Recipe, recipes_for
from agents.classifier.record import ModelRecord, Split
from agents.classifier.requirements import check_trainable
from agents.classifier.sampling import Moments
from agents.classifier.sentences import Problem, SentenceBank
from tools.arrays import Mask
from tools.learning.bags import Examples
from tools.learning.metrics import Predictions
from tools.learning.novelty import fit_novelty


def train_model(
    problem: Problem,
    examples: Examples,
    design: Design | Sequence[Recipe] = "default",
    *,
    validation: Mask | None = None,
    seed: int = 0,
    device: str = "cpu",
    checkpoints: Path | None = None,
) -> tuple[TrainedModel, Predictions]:
    """The model, and its predictions for the patients that it was calibrated on.

    No member trains on the `validation` slides. With none, each is blind to a fold of its own.
    """
    task = problem.task
    check_trainable(task, examples.labels, examples.patients, validation)
    sentences = tuple(each for own in problem.descriptions.values() for each in own)
    class_vectors = None
    if problem.sentence_vectors is not None:
        bank = SentenceBank(sentences, problem.sentence_vectors)
        class_vectors = bank.class_vectors(task.class_ids, visible_only=design != "paper")
    examples = examples.cached()
    moments = Moments.of(examples)
    median_tiles = float(np.median([bag[-1].shape[0] for bag in examples.bags]))
    fits = (
        fit_network(
            task,
            examples,
            moments,
            recipe,
            hide_patients(examples, recipe.members, validation, seed),
            class_vectors,
            seed=seed,
            device=device,
            checkpoint=checkpoints and checkpoints / f"{recipe.name}.safetensors",
        )
        for recipe in (
            recipes_for(task, design, median_tiles) if isinstance(design, str) else design
        )
    )
    fit = min(fits, key=lambda fit: fit.loss)
    held_out = examples.subset(fit.held_out_rows)
    rule = fit_call_rule(task, fit.logits, held_out.labels, held_out.patients)
    blind = {
        str(examples.patients[row]): tuple(np.flatnonzero(fit.hidden_from[:, row]).tolist())
        for row in fit.held_out_rows
    }
    record = ModelRecord(
        task=task,
        sentences=sentences,
        origin=problem.origin,
        scales_mpp=problem.scales_mpp,
        recipe=fit.recipe,
        seed=seed,
        rule=rule,
        curve=fit.curve,
        split=Split(held_out=blind),
    )
    vectors = moments.means.reshape(len(examples), -1)
    novelty = fit_novelty(vectors, examples.labels, examples.patients)
    model = TrainedModel(record, fit.network, novelty, moments.centres, problem.sentence_vectors)
    decisions = [rule.decide(task, logits) for logits in fit.logits]
    return model, as_predictions(decisions, held_out.labels, held_out.patients)
