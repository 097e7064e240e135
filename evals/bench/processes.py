"""The time and peak memory of a whole command, its worker processes included."""

import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from tools.errors import PathfinderError

_SAMPLE_S = 0.25


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def cost_of(*command: object) -> Cost:
    started, peak_bytes = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                family = [root, *root.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SAMPLE_S)
    if process.returncode:
        raise PathfinderError(f"{' '.join(map(str, command))} failed; see its message above.")
    return Cost(time.perf_counter() - started, peak_bytes / 1e9)
