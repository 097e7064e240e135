"""Ask for a reply that fits a schema. Servers may ignore the schema, so it is always checked."""

import json
from collections.abc import Sequence
from typing import TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError

from prompts import load_prompt
from tools.chat.errors import CutReplyError, EmptyReplyError, RefusedReplyError, ReplyError
from tools.errors import first_problem

ATTEMPTS = 3
_ECHO_CHARS = 500

Reply = TypeVar("Reply", bound=BaseModel)


def ask(
    model: BaseChatModel,
    system: str,
    messages: Sequence[BaseMessage],
    schema: type[Reply],
    tools: Sequence[BaseTool] = (),
) -> Reply | AIMessage:
    """The model's answer, or its message if it calls tools. A bad reply is sent back to it."""
    shape = schema.model_json_schema()
    rule = load_prompt("chat_schema", schema=json.dumps(shape, separators=(",", ":")))
    asked = [SystemMessage(f"{system}\n\n{rule}"), *messages]
    wanted = {"type": "json_schema", "json_schema": {"name": schema.__name__, "schema": shape}}
    offered = [convert_to_openai_tool(tool) for tool in tools] or None
    follow_up: list[BaseMessage] = []
    attempt = 1
    while True:
        # On many servers an enforced schema rules out tool calls, so it waits for a second try.
        options = {"tools": offered} if offered and attempt == 1 else {"response_format": wanted}
        reply = model.invoke([*asked, *follow_up], None, **options)
        if "tools" in options and reply.tool_calls and not reply.invalid_tool_calls:
            return reply
        try:
            return _parse(reply, schema)
        except ReplyError as error:
            if attempt == ATTEMPTS or isinstance(error, RefusedReplyError):
                raise type(error)(
                    f"The chat model gave no usable reply in {attempt} attempt(s) ({error}); "
                    f"{_remedy(error)}."
                ) from None
            retry = load_prompt("chat_retry", problem=error)
        follow_up = [AIMessage(reply.text[:_ECHO_CHARS] or "(nothing)"), HumanMessage(retry)]
        attempt += 1


def _parse(reply: AIMessage, schema: type[Reply]) -> Reply:
    text, finish = reply.text, reply.response_metadata.get("finish_reason")
    if reply.response_metadata.get("refusal") or finish == "content_filter":
        raise RefusedReplyError("it declined to answer")
    if finish == "length":
        raise CutReplyError("it was cut off at the limit on its length")
    if reply.tool_calls or reply.invalid_tool_calls:
        raise ReplyError("it holds a tool call that cannot be run")
    if not text:
        raise EmptyReplyError("it was empty")
    try:
        # Models like to put a code fence or a greeting around the object.
        return schema.model_validate_json(text[max(text.find("{"), 0) : text.rfind("}") + 1])
    except ValidationError as error:
        raise ReplyError(first_problem(error)) from None


def _remedy(error: ReplyError) -> str:
    if isinstance(error, CutReplyError):
        return "raise PATHFINDER_LLM_REPLY_TOKENS, or use a stronger model"
    return "use a stronger model"
