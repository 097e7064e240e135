"""Many short texts, each rewritten by a chat model under one instruction."""

import json
from collections.abc import Sequence

from langchain_core.messages import HumanMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor
from pydantic import BaseModel, Field

from tools.chat.errors import ReplyError
from tools.chat.metered import MAX_CONCURRENT_CALLS
from tools.chat.model import open_chat
from tools.chat.replies import ask
from tools.command import progress_bar
from tools.files import remembered


class Rewritten(BaseModel):
    finding: str = Field(min_length=1)


def rewrite(llm: str, instruction: str, texts: Sequence[str]) -> dict[str, str]:
    """By original text, less those with no usable reply. Replies are kept, so a rerun is free."""
    model = open_chat(llm)

    def rewritten(text: str) -> str | None:
        def request() -> str:
            reply = ask(model, instruction, [HumanMessage(json.dumps(text))], Rewritten)
            return reply.finding if isinstance(reply, Rewritten) else text

        try:
            return remembered("rewritten", (llm, instruction, text), request)
        except ReplyError:
            return None

    distinct = list(dict.fromkeys(texts))
    with ContextThreadPoolExecutor(MAX_CONCURRENT_CALLS) as threads, progress_bar() as bar:
        replies = bar.track(
            threads.map(rewritten, distinct), len(distinct), description="Rewriting"
        )
        return {text: reply for text, reply in zip(distinct, replies, strict=True) if reply}
