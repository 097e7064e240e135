"""One run of the training graph."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from agents.departures import PAPER_ENCODER, departures
from graphs.train.settings import AgentSettings, DataSettings, TrainSettings
from tools.command import stderr

if TYPE_CHECKING:
    from agents.classifier.record import ModelRecord


@dataclass(frozen=True)
class Trained:
    record: "ModelRecord | None"
    """The model's task, split and held-out figures; None after a dry run."""
    faults: dict[str, str]
    """Labelled slides that could not be used, and why."""


def train(
    data: DataSettings,
    settings: TrainSettings,
    say: Callable[[str], None] = print,
    agents: AgentSettings | None = None,
) -> Trained:
    """Train a model into `settings.out`. An interrupted run goes on from its last epoch."""
    from agents.classifier.folder import read_record
    from graphs.train.context import TrainContext
    from graphs.train.graph import graph
    from tools.traces.recording import record_trace
    from tools.traces.records import TRACE_NAME

    agents = agents or AgentSettings()
    if agents.agents == "paper":
        data = replace(data, encoder=data.encoder or PAPER_ENCODER)
        for line in departures(str(data.encoder), agents.chosen_describer, agents.cases):
            stderr.print(line)
    context = TrainContext(data, settings, agents)
    context.say = say
    # The trace joins the model only once there is one, so a refused run leaves nothing behind.
    with TemporaryDirectory() as scratch:
        with record_trace(Path(scratch, TRACE_NAME)) as config:
            state = graph.invoke({}, config, context=context)
        if "model" in state:
            shutil.move(Path(scratch, TRACE_NAME), context.out / TRACE_NAME)
    if state.get("is_finished"):
        say("This model is trained already.")
    return Trained(None if settings.dry_run else read_record(context.out), state.get("faults", {}))
