"""`graphs.pathfinder` as a whole command: its time, the part that is not the model, and memory.

Run as a module, this is that command with a stopwatch on the model in its worker.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evals.bench.processes import cost_of
from graphs.pathfinder import Settings, cohort, load_result

_LOG_NAME = "model-seconds"
_real_start = cohort._start


def diagnosing_rows(folder: Path, encoder: str) -> Iterator[list[str]]:
    from evals.bench_slides import FULL_SIZE, bench_slide

    path = bench_slide(FULL_SIZE, folder)
    with TemporaryDirectory() as out:
        cost = cost_of(sys.executable, "-m", __name__, path, "--encoder", encoder, "--out", out)
        result = load_result(Path(out, path.stem))
        model_s = sum(map(float, Path(out, _LOG_NAME).read_text().split()))
    yield ["Slide", "Tissue tiles at 10×", "Encoded", "Seconds", "Not the model", "Peak GB"]
    yield [
        str(FULL_SIZE),
        str(len(result.importance.boxes) if result.importance else 0),
        str(result.tiles_encoded),
        f"{cost.seconds:.1f}",
        f"{1 - model_s / cost.seconds:.0%}",
        f"{cost.peak_gb:.2f}",
    ]


def _timed_start(settings: Settings, out: Path, *more: Any, **options: Any) -> Any:
    from importlib import import_module

    def timed(function: Callable[..., Any]) -> Any:
        def run(*arguments: Any) -> Any:
            started = time.perf_counter()
            value = function(*arguments)
            with (out / _LOG_NAME).open("a") as log:
                print(time.perf_counter() - started, file=log)
            return value

        return run

    module = timed(import_module)("tools.models.encoder")
    module.load_encoder = timed(module.load_encoder)
    for name in ("encode_images", "encode_with_tokens", "encode_texts"):
        setattr(module.Encoder, name, timed(getattr(module.Encoder, name)))
    return _real_start(settings, out, *more, **options)


if __name__ == "__main__":
    from evals.bench import diagnosing
    from graphs.pathfinder.__main__ import app
    from tools.command import run_app

    cohort._start = diagnosing._timed_start
    run_app(app)
