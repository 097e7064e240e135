"""The time and peak memory of a module run as a command, its worker processes included."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, ParamSpec, TypeVar

import psutil

from tools.cohorts.worker import KEEP_MEMORY
from tools.errors import PathfinderError

P = ParamSpec("P")
T = TypeVar("T")

_SAMPLE_S = 0.25
_LOG_VARIABLE = "PATHFINDER_BENCH_LOG"


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    noted: dict[str, float]
    """The sums of what its processes passed to `note`."""


def cost_of(module: str, *arguments: object) -> Cost:
    """Peers too get the allocator's settings that our workers run with."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        log.touch()
        variables = {**KEEP_MEMORY, **os.environ, _LOG_VARIABLE: str(log)}
        started, peak_bytes = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=variables) as process:
            while process.poll() is None:
                peak_bytes = max(peak_bytes, _resident_bytes(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_SAMPLE_S)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise PathfinderError(f"{' '.join(command)} failed; see its message above.")
        noted: dict[str, float] = {}
        for name, value in (line.split("\t") for line in log.read_text().splitlines()):
            noted[name] = noted.get(name, 0) + float(value)
    return Cost(seconds, peak_bytes / 1e9, noted)


def note(name: str, value: float) -> None:
    with Path(os.environ[_LOG_VARIABLE]).open("a") as log:
        print(name, value, sep="\t", file=log)


def timed(name: str, function: Callable[P, T]) -> Callable[P, T]:
    """The same function, noting its seconds."""

    def run(*arguments: P.args, **options: P.kwargs) -> T:
        started = time.perf_counter()
        value = function(*arguments, **options)
        note(name, time.perf_counter() - started)
        return value

    return run


def _resident_bytes(pid: int) -> int:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        return sum(each.memory_info().rss for each in [root, *root.children(recursive=True)])
    return 0
