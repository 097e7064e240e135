"""Sending a saved trace to LangSmith, which then holds exactly what the file does."""

import os
from pathlib import Path

from tools.command import stderr
from tools.errors import UsageError
from tools.traces.records import TOKEN_KEYS, read_trace


def check_langsmith_settings() -> None:
    names = ("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY", "LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT")
    if not any(os.environ.get(name) for name in names):
        raise UsageError("--langsmith needs a key; set LANGSMITH_API_KEY.")


def upload_trace(path: Path) -> None:
    """A failure costs one line on stderr, never the run's results."""
    from langsmith import Client
    from langsmith.utils import LangSmithError, get_tracer_project

    runs = [
        record.model_dump(exclude={"format", *TOKEN_KEYS}) | {"session_name": get_tracer_project()}
        for record in read_trace(path)
    ]
    faults: list[Exception] = []
    try:
        client = Client(auto_batch_tracing=False, tracing_error_callback=faults.append)
        client.batch_ingest_runs(create=runs)
    except LangSmithError as error:
        faults.append(error)
    if faults:
        stderr.print(f"LangSmith did not take the trace ({type(faults[0]).__name__}); see {path}.")
