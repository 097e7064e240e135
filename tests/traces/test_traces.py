import json
from typing import TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import StateGraph

from tests.servers import recording_server
from tools.__main__ import app
from tools.errors import InputError
from tools.traces.recording import record_trace
from tools.traces.records import read_trace


class State(TypedDict):
    text: str


def run_graph(path, last=lambda state: {}, **options):
    def ask(state):
        usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
        model = GenericFakeChatModel(messages=iter([AIMessage("nests", usage_metadata=usage)]))
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,UElYRUxT"}}
        return {"text": model.invoke([HumanMessage([image])]).text}

    builder = StateGraph(State).add_sequence([ask, ("last", last)]).set_entry_point("ask")
    with record_trace(path, **options) as config:
        builder.compile(name="job").invoke({"text": "look"}, config)


def test_runs_are_appended_as_they_end_and_hold_no_pixels(tmp_path):
    path, so_far = tmp_path / "trace.jsonl", []
    run_graph(path, lambda state: so_far.extend(run.name for run in read_trace(path)))
    assert so_far == ["ask", "GenericFakeChatModel"]
    root, ask, model, _ = read_trace(path)
    assert (ask.parent_run_id, model.parent_run_id, model.total_tokens) == (root.id, ask.id, 7)
    assert "UElYRUxT" not in path.read_text()


def test_the_command_prints_the_tree_and_one_run(tmp_path, run_command):
    with pytest.raises(ZeroDivisionError):
        run_graph(tmp_path / "trace.jsonl", lambda state: 1 / 0)
    _, tree, _ = run_command(app, "trace", tmp_path)
    _, ask, _, last = tree.splitlines()
    assert "7 tokens" in ask
    assert "ERROR ZeroDivisionError" in last
    _, details, _ = run_command(app, "trace", tmp_path, "--show", ask.split()[0])
    assert json.loads(details)["outputs"] == {"text": "nests"}
    assert run_command(app, "trace", tmp_path, "--show", "nothing")[0] == 2


def test_a_cut_line_is_skipped_and_a_newer_format_refused(tmp_path):
    path = tmp_path / "trace.jsonl"
    run_graph(path)
    path.write_text(path.read_text()[:-20])
    assert len(read_trace(path)) == 3
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="upgrade"):
        read_trace(path)


@pytest.mark.parametrize("asked", [True, False])
def test_langsmith_gets_the_trace_only_when_asked(tmp_path, monkeypatch, asked):
    from langchain_core.tracers.langchain import wait_for_all_tracers
    from langsmith.utils import get_env_var

    with recording_server() as (address, requests):
        monkeypatch.setenv("LANGSMITH_ENDPOINT", address)
        monkeypatch.setenv("LANGSMITH_API_KEY", "key")
        monkeypatch.setenv("LANGCHAIN_TRACING_V2", "true")
        get_env_var.cache_clear()
        run_graph(tmp_path / "trace.jsonl", to_langsmith=asked)
        wait_for_all_tracers()
    get_env_var.cache_clear()
    sent = [
        run for method, _, body in requests if method == "POST" for run in json.loads(body)["post"]
    ]
    assert [run["id"] for run in sent] == [run.id for run in read_trace(tmp_path)] * asked
    assert bool(requests) == asked
