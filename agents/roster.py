"""Which variant plays each role."""

from pathlib import Path
from typing import TYPE_CHECKING

from agents.brief import Brief
from agents.describer.matching import MatchingDescriber
from agents.describer.vocabulary import Vocabulary
from agents.diagnosis.pooling import PoolingDiagnoser
from agents.navigator.baselines import ExhaustiveNavigator, FixedMapNavigator
from agents.navigator.habits import Habits
from agents.navigator.imitated import ImitatedNavigator
from agents.navigator.sampling import UNTRAINED_FEEDBACK, Feedback, SamplingNavigator
from agents.settings import Settings
from agents.team import Navigator, Team
from agents.triage.zero_shot import ZeroShotTriage

if TYPE_CHECKING:
    from tools.models.encoder import Encoder


def build_team(settings: Settings, brief: Brief, encoder: "Encoder") -> Team:
    if settings.model and brief.agents:
        from agents.trained_roster import TrainedRoster

        return TrainedRoster.load(Path(settings.model), brief, encoder).team(settings)
    vocabulary = Vocabulary(brief.task, brief.descriptions, encoder)
    feedback = Feedback() if settings.no_feedback else UNTRAINED_FEEDBACK
    default = SamplingNavigator(feedback, zooms=not settings.no_feedback)
    return Team(
        ZeroShotTriage(vocabulary),
        plain_navigator(settings.chosen[1], Habits()) or default,
        MatchingDescriber(vocabulary),
        PoolingDiagnoser(brief.task, encoder.info),
        scorer=MatchingDescriber(vocabulary),
    )


def plain_navigator(name: str, habits: Habits) -> Navigator | None:
    """The navigators that need no weights."""
    navigators: dict[str, Navigator] = {
        "random": FixedMapNavigator(),
        "exhaustive": ExhaustiveNavigator(),
        "imitated": ImitatedNavigator(habits),
    }
    return navigators.get(name)
