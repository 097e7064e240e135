"""A transformers vision-language model in this process, with or without a tuned adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from pydantic import BaseModel
from safetensors.torch import load_file

from tools.arrays import Pixels
from tools.chat.model import without_reasoning
from tools.errors import ModelError
from tools.files import read_record_file
from tools.learning.schedule import Epoch
from tools.models.hub import fetch_model, quiet_transformers, weights_digest

PRESETS = {
    "patho-r1": "WenchuanZhang/Patho-R1-3B",
    "medgemma": "google/medgemma-4b-it",
    "smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct",
}
FORMAT = 1
ADAPTER_RECORD, ADAPTER_WEIGHTS = "adapter.json", "adapter.safetensors"

_REPLY_TOKENS, _REASONING_TOKENS = 40, 1024
# The language model's attention, and not the vision tower's.
_LORA_TARGETS = r"(?!.*(vision|visual)).*\.(q|k|v|o)_proj"


class AdapterRecord(BaseModel):
    format: int = FORMAT
    base: str
    base_space: str
    rank: int = 8
    examples: int
    curve: list[Epoch] = []


class VisionLanguageModel:
    def __init__(self, name: str, device: str) -> None:
        """`name` is a preset, a hub id, a model's folder or an adapter's."""
        from transformers import AutoModelForImageTextToText, AutoProcessor

        adapter = None
        if (Path(name) / ADAPTER_RECORD).exists():
            adapter = read_record_file(Path(name) / ADAPTER_RECORD, AdapterRecord, FORMAT)
        self.source = adapter.base if adapter else PRESETS.get(name.lower(), name)
        folder = fetch_model(self.source)
        self.space = weights_digest(folder)
        quiet_transformers()
        try:
            self.processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
            self.network = AutoModelForImageTextToText.from_pretrained(
                folder, dtype=torch.float32 if device == "cpu" else "auto", trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0][:160]
            raise ModelError(
                f"{name} is not a vision-language model ({cause}); name another."
            ) from None
        self.processor.tokenizer.padding_side = "left"
        if hasattr(self.processor.image_processor, "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = False  # a view is one small tile
        self._reasons = not adapter and "patho-r1" in self.source.lower()
        if adapter:
            self._load_adapter(Path(name), adapter)
        self.network.to(device).eval()

    def add_lora(self, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=_LORA_TARGETS)
        inject_adapter_in_model(lora, self.network)

    def inputs(self, pictures: Sequence[Pixels], prompt: str, reply: str | None = None) -> Any:
        """The network's inputs: up to where it is to answer, or else with its reply."""
        content = [{"type": "image"}, {"type": "text", "text": prompt}]
        turns = [{"role": "user", "content": content}]
        if reply is not None:
            turns.append({"role": "assistant", "content": [{"type": "text", "text": reply}]})
        text = self.processor.apply_chat_template(turns, add_generation_prompt=reply is None)
        return self.processor(
            text=[text] * len(pictures),
            images=[[Image.fromarray(picture)] for picture in pictures],
            padding=True,
            add_special_tokens=False,  # the template has written them
            return_tensors="pt",
        ).to(self.network.device, dtype=self.network.dtype)

    @torch.inference_mode()
    def write(self, pictures: Sequence[Pixels], prompt: str) -> tuple[list[str], int]:
        """A reply for each picture, and the tokens read and written in all."""
        inputs = self.inputs(pictures, prompt)
        limit = _REASONING_TOKENS if self._reasons else _REPLY_TOKENS
        tokens = self.network.generate(**inputs, max_new_tokens=limit, do_sample=False)
        replies = self.processor.batch_decode(
            tokens[:, inputs.input_ids.shape[1] :], skip_special_tokens=True
        )
        count = int((tokens != self.processor.tokenizer.pad_token_id).sum())
        return list(map(without_reasoning, replies)), count

    def _load_adapter(self, folder: Path, adapter: AdapterRecord) -> None:
        if adapter.base_space != self.space:
            raise ModelError(
                f"{folder} was tuned on other weights of {self.source}; tune it again."
            )
        self.add_lora(adapter.rank)
        if self.network.load_state_dict(load_file(folder / ADAPTER_WEIGHTS), strict=False)[1]:
            raise ModelError(f"The adapter in {folder} does not fit {self.source}; tune it again.")
        self.space += weights_digest(folder)
