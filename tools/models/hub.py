"""Finding a model's files, and the device to run it on."""

import hashlib
from contextlib import suppress
from pathlib import Path

from tools.errors import ModelAccessError, ModelError, UsageError
from tools.files import remembered, sha256_of

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja"]
# In order of preference, so that a repository with both is downloaded once.
_WEIGHTS = ("*.safetensors", "*pytorch_model*.bin")
_REFUSALS = (401, 403, 404)


def fetch_model(source: str | Path) -> Path:
    """The folder of a model: a local one, else the cached copy, else a fresh download."""
    if Path(source).expanduser().is_dir():
        return Path(source).expanduser().resolve()

    from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

    try:
        with suppress(LocalEntryNotFoundError):
            if folder := _snapshot(str(source), cached_only=True):
                return folder
        if folder := _snapshot(str(source), cached_only=False):
            return folder
    except HFValidationError:
        raise ModelError(
            f"{source} is neither a folder nor a Hugging Face model id; check the name."
        ) from None
    except OSError as error:
        raise _explain(str(source), error) from None
    raise ModelError(f"{source} holds no PyTorch weights; name another model.")


def weight_files(folder: Path) -> list[Path]:
    return next((found for pattern in _WEIGHTS if (found := sorted(folder.glob(pattern)))), [])


def weights_digest(folder: Path) -> str:
    """Identifies the weights wherever they are kept, so a copied model stays the same model."""
    digests = "".join(_remembered_sha256(path.resolve()) for path in weight_files(folder))
    return hashlib.sha256(digests.encode()).hexdigest()[:16]


def pick_device(device: str | None = None) -> str:
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if device is None:
        return next(kind for kind, available in present.items() if available)
    if not present.get(device.partition(":")[0]):
        choices = " or ".join(kind for kind, available in present.items() if available)
        raise UsageError(f"This machine has no device {device!r}; use --device {choices}.")
    return device


def quiet_transformers() -> None:
    """Its notices and loading bars would bury our own lines on stderr."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


def _snapshot(hub_id: str, *, cached_only: bool) -> Path | None:
    from huggingface_hub import snapshot_download

    for weights in _WEIGHTS:
        patterns = [*_SETTINGS, weights]
        folder = Path(
            snapshot_download(hub_id, allow_patterns=patterns, local_files_only=cached_only)
        )
        if weight_files(folder):
            return folder
    return None


def _explain(hub_id: str, error: OSError) -> ModelError:
    # The hub client wraps some refusals in the error that it also uses for a dead network.
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    status = getattr(response, "status_code", None)
    if status in _REFUSALS:
        return ModelAccessError(
            f"Hugging Face refused {hub_id} (HTTP {status}); check the name, accept its terms and "
            "run `hf auth login`, or give a local folder."
        )
    if error.errno is not None:
        return ModelError(f"Cannot save {hub_id} ({error}); set HF_HOME to a folder with room.")
    return ModelError(
        f"{hub_id} is not cached and Hugging Face cannot be reached; connect to the network or "
        "give a local folder."
    )


def _remembered_sha256(path: Path) -> str:
    status = path.stat()
    key = str(path), status.st_size, status.st_mtime_ns
    return remembered("digests", key, lambda: sha256_of(path))
