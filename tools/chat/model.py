"""A LangChain chat model over any OpenAI-compatible server, so that every call is traced.

Only the OpenAI client retries. Graph nodes have no retry policy, or the two would multiply.
"""

import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import httpx2
import openai
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import BaseModel, Field, PrivateAttr, ValidationError

from tools.chat.endpoints import Endpoint, find_endpoint
from tools.chat.errors import ChatError, ReplyError

MAX_REPLY_CHARS = 16_000_000
_CHARS_PER_TOKEN = 3
"""Low, because medical words and JSON split into many tokens."""
_OPTIONS = {
    "response_format": r"response.?format|json.?(schema|mode|object)|schema|grammar",
    "tools": r"tool|function.?call",
    "temperature": r"temperature",
    "max_tokens": r"max_(completion_)?tokens|context length",
}
"""What a request can do without, and how servers word their refusal of it."""


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _Call(BaseModel, extra="allow"):
    id: str | None = None
    function: _Function


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class ChatModel(BaseChatModel):
    """`invoke` also takes `tools` and `response_format`, in OpenAI's form."""

    model: str
    _endpoint: Endpoint = PrivateAttr()
    _client: openai.OpenAI = PrivateAttr()
    _refused: set[str] = PrivateAttr(default_factory=set)

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(model=endpoint.model)  # type: ignore[call-arg]
        self._endpoint = endpoint
        foreign = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=endpoint.key or "none",
            timeout=endpoint.limits.timeout_s,
            max_retries=endpoint.limits.retries,
            default_headers=None if endpoint.is_openai else foreign,  # type: ignore[arg-type]
        )

    @property
    def _llm_type(self) -> str:
        return self._endpoint.provider

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **options: Any,
    ) -> ChatResult:
        self._check_length(messages, options.get("tools"))
        options = {"temperature": 0, "max_tokens": self._endpoint.limits.reply_tokens, **options}
        body = self._redact(self._send([_as_sent(message) for message in messages], options))
        try:
            completion = _Completion.model_validate_json(body)
        except ValidationError:
            raise ChatError(
                f"{self._endpoint.host} did not answer with a chat completion; check that "
                f"{self._endpoint.url_variable} names an OpenAI-compatible API."
            ) from None
        return ChatResult(generations=[ChatGeneration(message=_as_message(completion))])

    def _check_length(self, messages: Sequence[BaseMessage], tools: object) -> None:
        """Ollama would drop the start of a long prompt and say nothing."""
        limit = self._endpoint.limits.context_tokens
        chars = sum(len(message.text) for message in messages) + len(json.dumps(tools))
        if limit and chars > limit * _CHARS_PER_TOKEN:
            raise ReplyError(
                f"A prompt would not fit the {limit} tokens of {self.model}'s context; raise the "
                "server's context length, and PATHFINDER_LLM_CONTEXT_TOKENS with it."
            )

    def _send(self, messages: list[Any], options: dict[str, Any]) -> str:
        """Send the request, again without any option that the server turns down."""
        while True:
            kept = {
                k: value
                for k, value in options.items()
                if value is not None and k not in self._refused
            }
            sent = dict(kept)
            if self._endpoint.is_openai and "max_tokens" in sent:
                sent["max_completion_tokens"] = sent.pop("max_tokens")
            try:
                create = self._client.chat.completions.with_streaming_response.create
                with create(model=self.model, messages=messages, **sent) as response:
                    return self._read(response.iter_text())
            except openai.APIStatusError as error:
                option = _refused_option(error, list(kept))
                if option is None:
                    raise self._explain(error) from None
                self._refused.add(option)
            except openai.APIError as error:
                raise self._explain(error) from None

    def _read(self, parts: Iterable[str]) -> str:
        text = io.StringIO()
        try:
            for part in parts:
                text.write(part)
                if text.tell() > MAX_REPLY_CHARS:
                    raise ChatError(
                        f"{self._endpoint.host} sent over {MAX_REPLY_CHARS // 10**6} MB in one "
                        f"reply; check that {self._endpoint.url_variable} names a chat API."
                    )
        except httpx2.RequestError:
            raise ChatError(f"{self._endpoint.host} broke off a reply; try again.") from None
        return text.getvalue()

    def _explain(self, error: openai.APIError) -> ChatError:
        host, limits = self._endpoint.host, self._endpoint.limits
        if isinstance(error, openai.APITimeoutError):
            return ChatError(
                f"{host} did not answer within {limits.timeout_s:g} s; raise "
                "PATHFINDER_LLM_TIMEOUT_S, or use a faster model."
            )
        if not isinstance(error, openai.APIStatusError):
            return ChatError(
                f"The connection to {host} failed; start the server, or correct "
                f"{self._endpoint.url_variable}."
            )
        if error.status_code in (401, 403):  # Its message often holds part of the key.
            return ChatError(f"{host} refused the key; check {self._endpoint.key_variable}.")
        remedy = {
            404: f"check that it serves {self.model}, and {self._endpoint.url_variable}",
            429: "its rate limit or your quota is spent, so try again later",
        }.get(error.status_code, "check the model's name and the server's log")
        detail = " ".join(self._redact(error.response.text).split())[:200]
        return ChatError(f"{host} answered HTTP {error.status_code} ({detail}); {remedy}.")

    def _redact(self, text: str) -> str:
        # A short key is a placeholder such as "none", and would match ordinary words.
        key = self._endpoint.key or ""
        return text.replace(key, "[key]") if len(key) >= 8 else text


def open_chat(spec: str) -> ChatModel:
    """The model that `--llm PROVIDER:MODEL` names."""
    return ChatModel(find_endpoint(spec))


def _refused_option(error: openai.APIStatusError, sent: Sequence[str]) -> str | None:
    if error.status_code not in (400, 422, 500, 501):
        return None
    said = error.response.text
    named = (name for name, words in _OPTIONS.items() if re.search(words, said, re.IGNORECASE))
    # Servers that refuse a schema often give no reason.
    guess = ["response_format"] if error.status_code < 500 else []
    return next((name for name in (*named, *guess) if name in sent), None)


def _as_sent(message: BaseMessage) -> Any:
    # Tool calls go back as they came: Gemini requires its own extra fields in them.
    if calls := message.additional_kwargs.get("calls_as_received"):
        return {"role": "assistant", "content": message.text, "tool_calls": calls}
    return convert_to_openai_messages(message)


def _as_message(completion: _Completion) -> AIMessage:
    choice, usage = completion.choices[0], completion.usage or _Usage()
    tokens_in, tokens_out = usage.prompt_tokens or 0, usage.completion_tokens or 0
    message = AIMessage(
        without_reasoning(choice.message.content or ""),
        response_metadata={
            "finish_reason": choice.finish_reason,
            "refusal": choice.message.refusal,
        },
        usage_metadata=UsageMetadata(
            input_tokens=tokens_in, output_tokens=tokens_out, total_tokens=tokens_in + tokens_out
        ),
    )
    for index, call in enumerate(choice.message.tool_calls or []):
        call.id = call.id or f"call_{index}"
        name, given = call.function.name, call.function.arguments
        call.function.arguments = given if isinstance(given, str) else json.dumps(given)
        try:
            arguments = json.loads(call.function.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if isinstance(arguments, dict):
            message.tool_calls.append(tool_call(name=name, args=arguments, id=call.id))
        else:
            message.invalid_tool_calls.append(invalid_tool_call(name=name, id=call.id))
        received = message.additional_kwargs.setdefault("calls_as_received", [])
        received.append({"type": "function", **call.model_dump()})
    return message


def without_reasoning(text: str) -> str:
    """Some servers send only the closing tag; a reply cut short has only the opening one."""
    text = re.split(r"</(?:think|thinking|thought|reasoning)>", text)[-1]
    text = re.split(r"<(?:think|thinking|thought|reasoning)>", text)[0]
    return re.sub(r"</?answer>", "", text).strip()
