"""Fixtures for any test that talks to a chat server."""

from contextlib import ExitStack

import pytest

from tests.chat.server import scripted_server

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def serve(monkeypatch):
    """`serve(script)` starts a scripted server and points `--llm openai:...` at it."""
    with ExitStack() as stack:

        def start(script):
            server = stack.enter_context(scripted_server(script))
            monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            monkeypatch.setenv("OPENAI_API_KEY", KEY)
            monkeypatch.setenv("PATHFINDER_LLM_RETRIES", "1")
            return server

        yield start
