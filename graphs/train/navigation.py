"""Teaching the survey, the navigators and the triage network from the training slides."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from agents.case import Case
from agents.navigator.habits import fit_habits
from agents.navigator.targets import find_target
from agents.navigator.unet import text_encoder_for
from agents.navigator.unet_fitting import UNetLesson, fit_unet, unet_lesson
from agents.trained_roster import TrainedRoster
from agents.triage.heads import fit_head
from agents.triage.network import fit_triage_network
from agents.triage.planning import cell_colours, read_survey
from graphs.train.context import TrainContext
from graphs.train.lessons import Lesson, open_lessons
from tools.arrays import Floats
from tools.slides.annotations import read_annotations
from tools.slides.tiles import cover_tissue

# A survey coarsens to fit its budget, so it needs a head for several scales.
_COARSENINGS = (1, 2, 4)
# These keep memory from growing with the cohort.
_MAX_CELLS, _MAX_SLIDES = 50_000, 500


def teach_navigation(
    context: TrainContext, roster: TrainedRoster, lessons: Sequence[Lesson]
) -> None:
    task, fitted, seed = context.data.task, roster.fitted, context.settings.seed
    members = np.arange(context.model.record.recipe.members)
    unets = [name for name in context.agent_settings.navigators if name.startswith("unet")]
    random = np.random.default_rng(seed)
    shuffled = [lessons[row] for row in random.permutation(len(lessons))]
    # Slides that a person marked or viewed come first.
    chosen = sorted(shuffled, key=lambda each: not (each.viewports or each.annotations))
    chosen = [each for each in chosen if unets or len(each.blind_members) < len(members)]
    chosen = chosen[:_MAX_SLIDES]
    fitted.record.survey_mpp = tuple(task.scales.survey_mpp * factor for factor in _COARSENINGS)

    features: dict[str, list[Floats]] = {}
    targets, visible, logs = [], [], []
    unet_lessons: list[UNetLesson] = []
    sources: Counter[str] = Counter()
    for lesson, case in open_lessons(chosen, roster.encoder, context, "Surveying the slides"):
        teacher = roster.blind_to(lesson.patient) if lesson.blind_members else roster
        target = find_target(
            case,
            teacher.scores,
            is_benign=task.class_ids[lesson.label] == task.benign,
            viewports=lesson.viewports,
            lesion=read_annotations(path, task.is_no_lesion)
            if (path := lesson.annotations)
            else None,
        )
        sources[target.source] += 1
        if lesson.viewports:
            logs.append((lesson.viewports, case.slide.mpp))
        if unets:
            unet_lessons.append(
                unet_lesson(
                    case,
                    target.heat,
                    target.cells,
                    teacher.describer(),
                    is_held_out=lesson.is_held_out,
                )
            )
        if len(lesson.blind_members) < len(members):
            rows = random.permutation(len(case.cells))[: _MAX_CELLS // len(chosen)]
            for name, values in _cell_features(case, fitted.record.survey_mpp).items():
                features.setdefault(name, []).append(values[rows])
            targets.append(target.cells[rows])
            visible.append(np.tile(~np.isin(members, lesson.blind_members), (len(rows), 1)))

    for name, parts in features.items():
        head = fit_head(
            np.concatenate(parts), np.concatenate(targets), np.concatenate(visible), seed
        )
        fitted.keep(name, head)
    fitted.record.trained += ("colour",)
    fitted.record.targets = dict(sources)
    fitted.record.habits = fit_habits(logs)
    for name in unets:
        encode_texts = text_encoder_for(name, roster.encoder)
        network, curve = fit_unet(
            unet_lessons, encode_texts, epochs=context.agent_settings.epochs, **context.run_of(name)
        )
        fitted.keep_network(name, network, curve)


def teach_triage_network(
    context: TrainContext, roster: TrainedRoster, lessons: Sequence[Lesson]
) -> None:
    task = context.data.task
    network, curve = fit_triage_network(
        [lesson.tiles for lesson in lessons],
        [task.class_ids[lesson.label] != task.benign for lesson in lessons],
        [lesson.is_held_out for lesson in lessons],
        epochs=context.agent_settings.epochs,
        **context.run_of("network"),
    )
    roster.fitted.keep_network("network", network, curve)


def _cell_features(case: Case, scales_mpp: Sequence[float]) -> dict[str, Floats]:
    surveys = {
        f"survey {mpp:g}": read_survey(case, cover_tissue(case.tissue, mpp, case.tile_px)).tokens
        for mpp in scales_mpp
    }
    return surveys | {"colour": cell_colours(case)}
