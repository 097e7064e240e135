"""A transformers text model that threads can share, run in batches of like length."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from tools.arrays import Floats
from tools.errors import ModelError
from tools.models.hub import pick_device, quiet_transformers

_BATCH_TOKENS = {"cpu": 1024, "mps": 8192, "cuda": 32768}


class TextNetwork:
    def __init__(self, folder: Path, auto_class: str, token_limit: int) -> None:
        quiet_transformers()
        self._device = pick_device()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            network = getattr(transformers, auto_class).from_pretrained(
                folder, dtype=torch.float32, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise ModelError(f"{folder} is not a text model ({error}); name another.") from None
        self._network = network.to(self._device).eval()
        self.config = network.config
        self._token_limit = token_limit
        self._lock = threading.Lock()  # A fast tokenizer cannot be used by two threads at once.

    def count_tokens(self, text: str) -> int:
        with self._lock:
            return len(self._tokenizer(text)["input_ids"])

    def run(
        self,
        inputs: Sequence[str] | Sequence[tuple[str, str]],
        read: Callable[[Any, Tensor], Tensor],
    ) -> Floats:
        """One row per input; `read` takes it from the network's output and the attention mask."""
        with self._lock, torch.inference_mode():
            tokens = self._tokenizer(list(inputs), truncation=True, max_length=self._token_limit)
            lengths = [len(ids) for ids in tokens["input_ids"]]
            order = sorted(range(len(inputs)), key=lambda i: -lengths[i])
            budget = _BATCH_TOKENS[torch.device(self._device).type]
            rows, start = [], 0
            while start < len(order):
                chosen = order[start : start + max(1, budget // lengths[order[start]])]
                batch = self._tokenizer.pad(
                    {key: [values[i] for i in chosen] for key, values in tokens.items()},
                    return_tensors="pt",
                ).to(self._device)
                rows.append(read(self._network(**batch), batch["attention_mask"]).cpu().numpy())
                start += len(chosen)
        result: Floats = np.concatenate(rows)[np.argsort(order)]
        return result
