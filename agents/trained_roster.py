"""The variants that a trained model can field. Training and diagnosis both get them here."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agents.brief import Brief
from agents.case import Case, Effort
from agents.classifier.folder import load_model
from agents.describer.learned import LearnedDescriber
from agents.describer.vocabulary import Vocabulary
from agents.diagnosis.gpt2 import Gpt2Reader
from agents.diagnosis.learned import Calibrated, LearnedDiagnoser, Reader, pooled_evidence
from agents.fitted import Fitted, load_fitted
from agents.navigator.baselines import FixedMapNavigator
from agents.navigator.sampling import TRAINED_FEEDBACK, Feedback, SamplingNavigator
from agents.navigator.unet import UNetNavigator, new_unet, text_encoder_for
from agents.roster import plain_navigator
from agents.scores import LearnedScores
from agents.settings import STEPS, TRAJECTORIES, Settings
from agents.team import Describer, Navigator, Team
from agents.triage.heads import head_logits
from agents.triage.learned import SHARPNESS, LearnedTriage, Risk, worst_tile
from agents.triage.network import TriageNetwork
from agents.triage.planning import cell_colours
from tools.arrays import Floats, log_sigmoid
from tools.errors import ModelError
from tools.models.encoder import Encoder

if TYPE_CHECKING:
    from agents.describer.generative import GenerativeDescriber


@dataclass(frozen=True)
class TrainedRoster:
    scores: LearnedScores
    fitted: Fitted
    encoder: Encoder
    vocabulary: Vocabulary | None
    writing: "GenerativeDescriber | None" = None
    _unets: dict[str, UNetNavigator] = field(default_factory=dict)
    _risks: dict[str, Risk] = field(default_factory=dict)
    _readers: dict[str, Reader] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path, brief: Brief, encoder: Encoder) -> Self:
        if brief.agents is None or encoder.info.space != brief.agents.encoder.space:
            raise ModelError(
                f"{folder} was trained with other weights than {encoder.info.name} has; leave out "
                "--encoder, or point it at a copy of the model's own."
            )
        has_text = encoder.info.has_text
        return cls(
            LearnedScores(load_model(folder, encoder.device)),
            load_fitted(folder, brief.agents),
            encoder,
            Vocabulary(brief.task, brief.descriptions, encoder) if has_text else None,
        )

    def blind_to(self, patient: str) -> Self:
        return replace(self, scores=replace(self.scores, unseen=patient))

    def team(self, settings: Settings) -> Team:
        """The chat variants and a writing describer are built on top of this team."""
        triage, navigator, chosen = settings.chosen
        diagnoser = "default" if chosen == "chat" else chosen
        knows_mimics = self.encoder.info.knows_histology and self.scores.task.mimics
        return Team(
            self.triage(triage),
            self.navigator(
                "default" if navigator == "chat" else navigator,
                has_feedback=not settings.no_feedback,
            ),
            LearnedDescriber(self.scores, self.vocabulary),
            LearnedDiagnoser(
                self.scores.task,
                self.reader(diagnoser),
                Calibrated.of(self.fitted, navigator, diagnoser),
                self._uncalibrated_because(settings, navigator, diagnoser),
                self.vocabulary if knows_mimics else None,
                votes_cheaply=diagnoser == "default",
            ),
            scorer=LearnedDescriber(self.scores, self.vocabulary),
        )

    def triage(self, name: str) -> LearnedTriage:
        closing = self.fitted.record.closing.get(name)
        risk = self.risk(name) if closing else None
        return LearnedTriage(self.scores, self.fitted, risk, closing, name == "network")

    def risk(self, name: str) -> Risk:
        if name != "network":
            return worst_tile(self.scores)
        if name not in self._risks:
            network = TriageNetwork(self.scores.model.record.origin.width)
            self.fitted.restore(name, network.to(self.encoder.device))
            self._risks[name] = network.risk
        return self._risks[name]

    def navigator(self, name: str, *, has_feedback: bool = True) -> Navigator:
        if plain := plain_navigator(name, self.fitted.record.habits):
            return plain
        if name == "colour":
            return FixedMapNavigator(self._colour_map)
        if name == "default":
            scales = self.scores.task.scales
            return SamplingNavigator(
                TRAINED_FEEDBACK if has_feedback else Feedback(),
                zooms=has_feedback and scales.zoom_mpp in scales.classifier_mpp,
            )
        if name not in self._unets:
            encode_texts = text_encoder_for(name, self.encoder)
            network = new_unet(encode_texts)
            self.fitted.restore(name, network.to(self.encoder.device))
            self._unets[name] = UNetNavigator(network, encode_texts)
        return replace(self._unets[name], reads_findings=has_feedback)

    def describer(self) -> Describer:
        """The one that training describes views with."""
        scorer = LearnedDescriber(self.scores, self.vocabulary)
        return self.writing.checked_by(scorer) if self.writing else scorer

    def reader(self, name: str) -> Reader:
        if name != "gpt2":
            return pooled_evidence(self.scores)
        if name not in self._readers:
            network = Gpt2Reader(len(self.scores.task.classes))
            self.fitted.restore(name, network.to(self.encoder.device))
            self._readers[name] = network.read
        return self._readers[name]

    def _colour_map(self, case: Case) -> Floats:
        logits = head_logits(self.fitted.group("colour"), cell_colours(case), self.scores.members)
        return SHARPNESS * log_sigmoid(logits)

    def _uncalibrated_because(
        self, settings: Settings, navigator: str, diagnoser: str
    ) -> str | None:
        if settings.describer not in (None, self.fitted.record.describer):
            return (
                f"The model was calibrated with the describer {self.fitted.record.describer}, so "
                f"this is only a ranking; train it with --describer {settings.describer}."
            )
        if navigator == "chat":
            return "No model is calibrated on what a chat navigator shows it, so this only ranks."
        if f"{navigator}/{diagnoser}" not in self.fitted.record.rules:
            return (
                f"The model was not calibrated on what the {navigator} navigator shows this "
                f"diagnoser, so this is only a ranking; train it with --navigator {navigator}."
            )
        effort = Effort.of(settings, self.encoder.device)
        if effort[1:] != (TRAJECTORIES, STEPS) or settings.no_feedback:
            return (
                f"The model was calibrated on {TRAJECTORIES} trajectories of {STEPS} steps with "
                "feedback, so this is only a ranking; use those, and a --budget of 150 or more."
            )
        return None
