"""`graphs.pathfinder` as a whole command, beside a process that only loads and runs its encoder."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from evals.bench.processes import cost_of
from evals.bench_slides import FULL_SIZE, Shape, bench_slide
from graphs.pathfinder import load_result

SHAPES = (Shape(40_003, 32_002), Shape(125_003, 101_002), FULL_SIZE)
_BARE_ENCODER = """
import sys, numpy
from tools.models.encoder import load_encoder
load_encoder(sys.argv[1]).encode_images(numpy.zeros((int(sys.argv[2]), 224, 224, 3), "uint8"))
"""


def diagnosing_rows(folder: Path, encoder: str) -> Iterator[list[str]]:
    yield ["Slide", "Tissue tiles at 10×", "Encoded", "Seconds", "Not the model", "Peak GB"]
    for shape in SHAPES:
        path = bench_slide(shape, folder)
        with TemporaryDirectory() as out:
            whole = cost_of(
                sys.executable, "-m", "graphs.pathfinder", path, "--encoder", encoder, "--out", out
            )
            result = load_result(Path(out, path.stem))
        bare = cost_of(sys.executable, "-c", _BARE_ENCODER, encoder, result.tiles_encoded)
        yield [
            str(shape),
            str(len(result.importance.boxes) if result.importance else 0),
            str(result.tiles_encoded),
            f"{whole.seconds:.1f}",
            f"{1 - bare.seconds / whole.seconds:.0%}",
            f"{whole.peak_gb:.2f}",
        ]
