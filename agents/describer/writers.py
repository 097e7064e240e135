"""Vision-language models that write a view's finding: in this process, or served."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from langchain_core.messages import HumanMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor

from tools.arrays import Pixels
from tools.chat.endpoints import find_endpoint
from tools.chat.errors import ReplyError
from tools.chat.metered import MAX_CONCURRENT_CALLS, open_metered
from tools.chat.pictures import image_block
from tools.chat.usage import Meter
from tools.files import memo_path, remembered, write_text

MAX_WORDS = 19
_LOCAL_BATCH = 8


class Writer(Protocol):
    def write(self, pictures: Sequence[Pixels], prompt: str) -> list[str]:
        """A reply for each picture, cached; empty where the model gave none."""


def open_writer(name: str, device: str, meter: Meter) -> Writer:
    return ServedWriter(name, meter) if is_served(name) else LocalWriter(name, device, meter)


def is_served(name: str) -> bool:
    """`PROVIDER:MODEL`, as opposed to a preset, a hub id or a path such as C:\\models."""
    return bool(re.match(r"[\w.]{2,}:", name))


def short_finding(reply: str) -> str:
    """The reply's whole sentences that fit; else its first words, marked as cut."""
    words = "".join(c if c.isprintable() else " " for c in reply).split()
    if len(words) <= MAX_WORDS:
        return " ".join(words)[:400]
    kept = " ".join(words[:MAX_WORDS])[:400]
    return sentences[0] if (sentences := re.match(r".*[.!?](?= |$)", kept)) else f"{kept}…"


class ServedWriter:
    def __init__(self, spec: str, meter: Meter) -> None:
        self._model = open_metered(spec, meter, sees_images=True)
        self._identity = spec, find_endpoint(spec).host

    def write(self, pictures: Sequence[Pixels], prompt: str) -> list[str]:
        def write_one(picture: Pixels) -> str:
            def request() -> str:
                message = HumanMessage([image_block(picture), {"type": "text", "text": prompt}])
                reply = self._model.invoke([message])
                if (
                    not reply.text
                    or reply.response_metadata.get("finish_reason") == "content_filter"
                ):
                    raise ReplyError("it was empty or declined")
                return str(reply.text)

            try:
                return remembered("findings", (self._identity, prompt, _digest(picture)), request)
            except ReplyError:
                return ""

        with ContextThreadPoolExecutor(MAX_CONCURRENT_CALLS) as threads:
            return list(threads.map(write_one, pictures))


class LocalWriter:
    def __init__(self, name: str, device: str, meter: Meter) -> None:
        from tools.models.vision_language import VisionLanguageModel

        self._model = VisionLanguageModel(name, device)
        self._meter = meter

    def write(self, pictures: Sequence[Pixels], prompt: str) -> list[str]:
        paths = [memo_path("findings", (self._model.space, prompt, _digest(p))) for p in pictures]
        replies = {path: path.read_text(encoding="utf-8") for path in paths if path.exists()}
        new = [index for index, path in enumerate(paths) if path not in replies]
        for batch in (new[i : i + _LOCAL_BATCH] for i in range(0, len(new), _LOCAL_BATCH)):
            try:
                self._meter.start_call()
            except ReplyError:
                break
            written, tokens = self._model.write([pictures[index] for index in batch], prompt)
            self._meter.add_tokens(tokens)
            for index, reply in zip(batch, written, strict=True):
                replies[paths[index]] = reply
                with suppress(OSError):  # a read-only cache only costs time
                    write_text(paths[index], reply)
        return [replies.get(path, "") for path in paths]


def _digest(picture: Pixels) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()
