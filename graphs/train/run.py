"""One run of the training graph."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from graphs.train.settings import DataSettings, TrainSettings

if TYPE_CHECKING:
    from agents.classifier.record import ModelRecord


@dataclass(frozen=True)
class Trained:
    record: "ModelRecord | None"
    """The model's task, split and held-out figures; None after a dry run."""
    faults: dict[str, str]
    """Labelled slides that could not be used, and why."""


def train(
    data: DataSettings, settings: TrainSettings, say: Callable[[str], None] = print
) -> Trained:
    """Train a model into `settings.out`. An interrupted run goes on from its last epoch."""
    from agents.classifier.folder import read_record
    from graphs.train.context import TrainContext
    from graphs.train.graph import graph
    from tools.traces.recording import record_trace
    from tools.traces.records import TRACE_NAME

    context = TrainContext(data, settings)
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
