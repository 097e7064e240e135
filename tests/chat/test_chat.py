import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from tests.chat.fixtures import KEY
from tests.chat.server import DROP, HANG, Http, calls, fails, in_turn, says
from tools.chat.endpoints import find_endpoint
from tools.chat.errors import (
    ChatError,
    CutReplyError,
    EmptyReplyError,
    RefusedReplyError,
    ReplyError,
)
from tools.chat.model import open_chat
from tools.chat.replies import ATTEMPTS, ask
from tools.errors import UsageError

GOOD = says({"count": 3})


class Count(BaseModel):
    count: int


@tool
def look(place: str) -> str:
    """Look somewhere."""
    return place


def count(spec="openai:m", tools=(), question="How many?"):
    return ask(open_chat(spec), "Count.", [HumanMessage(question)], Count, tools)


@pytest.mark.parametrize(
    "text",
    [
        '{"count": 3}',
        'Sure!\n```json\n{"count": 3}\n```',
        '<think>Is it {"count": 1}?</think>{"count": 3}',
        'Is it {"count": 1}?</think>\n<answer>{"count": 3}</answer>',
    ],
)
def test_an_answer_is_found_among_fences_and_reasoning(serve, text):
    server = serve(in_turn(says(text)))
    assert count() == Count(count=3)
    assert len(server.requests) == 1


def test_an_ignored_schema_is_asked_again_with_the_error(serve):
    server = serve(in_turn(says({"count": "many"}), GOOD))
    assert count().count == 3
    assert "count: Input should be a valid integer" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("reply", "error", "requests"),
    [
        (says("three"), ReplyError, ATTEMPTS),
        (says(None), EmptyReplyError, ATTEMPTS),
        (says('<think>{"count": 3}'), EmptyReplyError, ATTEMPTS),
        (says('{"cou', "length"), CutReplyError, ATTEMPTS),
        (says(None, refusal="No."), RefusedReplyError, 1),
        (says("", "content_filter"), RefusedReplyError, 1),
    ],
)
def test_each_unusable_reply_has_its_own_error_after_bounded_tries(serve, reply, error, requests):
    server = serve(in_turn(reply))
    with pytest.raises(ReplyError) as raised:
        count()
    assert (type(raised.value), len(server.requests)) == (error, requests)


@pytest.mark.parametrize(
    ("option", "message", "tools"),
    [
        ("response_format", "'response_format.type' must be 'text'", []),
        ("response_format", "Bad request", []),
        ("tools", "model m does not support tools", [look]),
        ("temperature", "Unsupported value: 'temperature' does not support 0", []),
        ("max_tokens", "'max_tokens' is too large", []),
    ],
)
def test_a_refused_option_is_dropped_and_stays_dropped(serve, option, message, tools):
    server = serve(lambda request: fails(400, message) if option in request else GOOD)
    model = open_chat("openai:m")
    for _ in range(2):
        assert ask(model, "Count.", [HumanMessage("?")], Count, tools).count == 3
    assert [option in request for request in server.requests] == [True, False, False]


@pytest.mark.parametrize("fault", [fails(429, "slow down"), fails(503, "loading"), DROP])
def test_a_passing_fault_is_retried(serve, fault):
    serve(in_turn(fault, GOOD))
    assert count().count == 3


@pytest.mark.parametrize(
    ("fault", "words", "requests"),
    [
        (fails(429, "slow down"), "rate limit", 2),
        (HANG, "PATHFINDER_LLM_TIMEOUT_S", 2),
        (DROP, "connection", 2),
        (fails(401, f"bad key {KEY}"), "OPENAI_API_KEY", 1),
        (fails(404, f"no such model for {KEY}"), "serves m", 1),
        (Http(200, "<html>Sign in</html>"), "OpenAI-compatible", 1),
        (Http(200, {"choices": []}), "OpenAI-compatible", 1),
    ],
)
def test_a_lasting_fault_names_its_remedy_and_not_the_key(
    serve, monkeypatch, fault, words, requests
):
    server = serve(in_turn(fault))
    if fault == HANG:
        monkeypatch.setenv("PATHFINDER_LLM_TIMEOUT_S", "1")
    with pytest.raises(ChatError, match=words) as raised:
        count()
    assert KEY not in str(raised.value)
    assert len(server.requests) == requests


def test_tool_calls_go_back_with_the_fields_that_the_server_added(serve):
    signature = {"google": {"thought_signature": "abc"}}
    server = serve(in_turn(calls("look", {"place": "here"}, extra_content=signature), GOOD))
    model, question = open_chat("openai:m"), HumanMessage("?")
    call = ask(model, "Count.", [question], Count, [look])
    assert call.tool_calls[0]["args"] == {"place": "here"}
    ask(model, "Count.", [question, call, ToolMessage("3", tool_call_id="c1")], Count, [look])
    assert server.requests[1]["messages"][2]["tool_calls"][0]["extra_content"] == signature


def test_a_tool_call_that_is_not_json_is_asked_again(serve):
    serve(in_turn(calls("look", "{place:"), GOOD))
    assert count(tools=[look]).count == 3


def test_ollama_gets_no_prompt_that_it_would_cut_and_no_other_provider_s_key(serve, monkeypatch):
    server = serve(in_turn(GOOD))
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.delenv("OLLAMA_CONTEXT_LENGTH", raising=False)
    with pytest.raises(ReplyError, match="4096 tokens"):
        count("ollama:qwen3:8b", question="word " * 4000)
    assert count("ollama:qwen3:8b").count == 3
    [request] = server.requests
    assert (request["path"], request["model"]) == ("/v1/chat/completions", "qwen3:8b")
    assert KEY not in str(request) and "org-private" not in str(request)


@pytest.mark.parametrize(
    ("spec", "variables", "words"),
    [
        ("gpt-5", {}, "PROVIDER:MODEL"),
        ("openai:", {}, "PROVIDER:MODEL"),
        ("openai:m", {}, "set OPENAI_API_KEY"),
        ("gemini:m", {"OPENAI_API_KEY": KEY}, "set GEMINI_API_KEY"),
        ("vllm:m", {"VLLM_BASE_URL": "localhost:port"}, "not a URL"),
        ("vllm:m", {"PATHFINDER_LLM_RETRIES": "many"}, "retries"),
    ],
)
def test_a_wrong_setting_is_a_usage_error(monkeypatch, spec, variables, words):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GEMINI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=words):
        find_endpoint(spec)
