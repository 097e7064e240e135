"""`GRAPH ARGUMENTS...`: one of our commands, with stopwatches in its worker."""

import sys
from functools import partial
from importlib import import_module
from typing import Any

from evals.bench.processes import timed
from tools.command import run_app


def timed_start(graph: str, *arguments: Any, **options: Any) -> Any:
    """Notes the seconds spent in the model, and those spent on the slide once all is loaded."""
    module: Any = timed("model", import_module)("tools.models.encoder")
    module.load_encoder = timed("model", import_module("evals.bench.encoders").bench_encoder)
    for name in ("encode_images", "encode_with_tokens", "encode_texts"):
        setattr(module.Encoder, name, timed("model", getattr(module.Encoder, name)))
    return timed("slide", import_module(f"{graph}.cohort")._start(*arguments, **options))


if __name__ == "__main__":
    name = sys.argv.pop(1)
    cohort: Any = import_module(f"{name}.cohort")
    cohort._start = partial(timed_start, name)
    run_app(import_module(f"{name}.__main__").app)
