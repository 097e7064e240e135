"""The rows of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from agents.brief import UNTRAINED_NAVIGATORS, Brief
from agents.settings import NavigatorName, Settings
from tools.errors import UsageError

_TRAJECTORIES, _STEPS = (1, 3), (1, 3, 5)


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Settings
    has_triage: bool = False
    """Without, a run stops at the vote: nothing closes a case or reads all tissue."""


def variants_for(base: Settings, brief: Brief, only: Sequence[str] = ()) -> list[Variant]:
    """Every variant that the model can field, or those named."""
    trained = brief.agents.trained if brief.agents else ()
    base = replace(base, agents="default", triage="survey", navigator=None, diagnoser=None)
    variants = [Variant("default+triage", replace(base, triage="default"), has_triage=True)]
    if "network" in trained:
        variants.append(
            Variant("default+network", replace(base, triage="network"), has_triage=True)
        )
    for name in get_args(NavigatorName):
        if name not in (*UNTRAINED_NAVIGATORS, *trained):
            continue
        own = replace(base, navigator=name)
        variants.append(Variant(name, own))
        if name in ("default", "unet", "unet-text"):
            variants.append(Variant(f"{name}-feedback", replace(own, no_feedback=True)))
        if brief.agents and f"{name}/gpt2" in brief.agents.rules:
            variants.append(Variant(f"{name}+gpt2", replace(own, diagnoser="gpt2")))
            if "network" in trained:
                paper = replace(own, diagnoser="gpt2", triage="network")
                variants.append(Variant(f"{name}+gpt2+network", paper, has_triage=True))
    variants += [Variant(f"trajectories={n}", replace(base, trajectories=n)) for n in _TRAJECTORIES]
    variants += [Variant(f"steps={n}", replace(base, steps=n)) for n in _STEPS]
    names = [variant.name for variant in variants]
    if unknown := sorted(set(only) - set(names)):
        raise UsageError(f"There is no row {unknown[0]!r}; choose from {', '.join(names)}.")
    return [variant for variant in variants if not only or variant.name in only]
