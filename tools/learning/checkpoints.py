"""A training run's state between epochs, as one safetensors file."""

import json
from dataclasses import astuple, dataclass, field
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from tools.files import check_format, replacing
from tools.learning.schedule import Epoch

FORMAT = 1


def learned_state(network: nn.Module) -> dict[str, Tensor]:
    """A copy of all but the frozen weights, so that a tuned language model costs only its LoRA."""
    named = network.named_parameters(remove_duplicate=False)
    frozen = {name for name, weight in named if not weight.requires_grad}
    return {
        name: value.to("cpu", copy=True).contiguous()
        for name, value in network.state_dict().items()
        if name not in frozen
    }


@dataclass
class RunState:
    network: nn.Module
    optimiser: Optimizer
    curve: list[Epoch] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        groups = {"network": learned_state(self.network), "best": self.best}
        groups |= {str(i): state for i, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": value.contiguous()
            for group, values in groups.items()
            for name, value in values.items()
        }
        notes = {"format": str(FORMAT), "curve": json.dumps([astuple(e) for e in self.curve])}
        with replacing(path) as scratch:
            scratch.write_bytes(save(tensors, notes))

    def restore(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        with safe_open(path, "pt") as file:
            notes = file.metadata()
            check_format(path, int(notes.get("format", 0)), FORMAT)
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        self.curve = [Epoch(*losses) for losses in json.loads(notes["curve"])]
        self.network.load_state_dict(groups.pop("network"), strict=False)
        self.best = groups.pop("best", {})
        moments = {int(index): state for index, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
