"""Which variant plays each role."""

from typing import TYPE_CHECKING

from agents.describer.matching import MatchingDescriber
from agents.describer.vocabulary import Vocabulary
from agents.diagnosis.pooling import PoolingDiagnoser
from agents.navigator.sampling import SamplingNavigator
from agents.settings import Settings
from agents.team import Team
from agents.triage.zero_shot import ZeroShotTriage
from knowledge.descriptions import load_descriptions
from knowledge.tasks import Task

if TYPE_CHECKING:
    from tools.models.encoder import Encoder


def build_team(settings: Settings, task: Task, encoder: "Encoder") -> Team:
    vocabulary = Vocabulary(task, load_descriptions(task, settings.descriptions), encoder)
    return Team(
        triage=ZeroShotTriage(vocabulary),
        navigator=SamplingNavigator(),
        describer=MatchingDescriber(vocabulary),
        diagnoser=PoolingDiagnoser(task, encoder.info),
        basis="zero-shot",
    )
