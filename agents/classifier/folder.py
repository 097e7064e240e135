"""A trained model on disk: `model.json` and `classifier.safetensors`."""

from pathlib import Path
from typing import TYPE_CHECKING

from agents.classifier.record import FORMAT, ModelRecord
from tools.errors import InputError
from tools.files import read_record_file, replacing, write_json

if TYPE_CHECKING:
    from agents.classifier.model import TrainedModel

RECORD_NAME = "model.json"
WEIGHTS_NAME = "classifier.safetensors"


def save_model(model: "TrainedModel", folder: Path) -> None:
    """The record goes last, so a folder that has one is whole."""
    from safetensors.numpy import save

    arrays = {f"network/{k}": v.cpu().numpy() for k, v in model.network.state_dict().items()}
    arrays |= {f"novelty/{k}": v for k, v in model.novelty.arrays().items()}
    arrays["tiles/centres"] = model.centres
    if model.sentence_vectors is not None:
        arrays["text/sentences"] = model.sentence_vectors
    with replacing(folder / WEIGHTS_NAME) as scratch:
        contiguous = {name: array.copy(order="C") for name, array in arrays.items()}
        scratch.write_bytes(save(contiguous, {"format": str(FORMAT)}))
        (folder / RECORD_NAME).unlink(missing_ok=True)
    write_json(folder / RECORD_NAME, model.record.model_dump(mode="json"))


def read_record(folder: Path) -> ModelRecord:
    """The task, encoder, split and figures, without loading torch."""
    path = folder / RECORD_NAME
    if not path.is_file():
        raise InputError(
            f"{folder} holds no trained model; give the --out of `python -m graphs.train`, and "
            "run that again if it did not finish."
        )
    return read_record_file(path, ModelRecord, FORMAT)


def load_model(folder: str | Path, device: str = "cpu") -> "TrainedModel":
    record, path = read_record(Path(folder)), Path(folder) / WEIGHTS_NAME

    import torch
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from agents.classifier.fitting import new_network
    from agents.classifier.model import TrainedModel
    from tools.learning.loop import seeded
    from tools.learning.novelty import Novelty

    with seeded(0):  # Loading a model must not move the caller's random numbers.
        scales = len(record.scales_mpp)
        network = new_network(record.task, record.recipe, record.origin.width, scales, None)
    try:
        arrays = load_file(path)
        weights, novelty = (
            {k.removeprefix(group): v for k, v in arrays.items() if k.startswith(group)}
            for group in ("network/", "novelty/")
        )
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        return TrainedModel(
            record,
            network.to(device).eval(),
            Novelty.from_arrays(novelty),
            arrays["tiles/centres"],
            arrays.get("text/sentences"),
        )
    except (OSError, SafetensorError, RuntimeError, KeyError):
        raise InputError(f"{path} is missing or damaged; copy or train the model again.") from None
