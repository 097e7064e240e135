"""`graphs.pathfinder` as a whole command: by the slide's size, and beside LazySlide."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from evals.bench.lazyslide_pass import fastest_loader, lazyslide_cost
from evals.bench.processes import Cost, cost_of
from evals.bench.slides import FULL_SIZE, Shape, bench_slide
from graphs.pathfinder import Result, load_result

_SIZES = (
    Shape(45_503, 27_302),
    FULL_SIZE,
    Shape(144_003, 86_402),
)  # about 1, 5 and 10 thousand tiles
_FULL_SURVEY_BUDGET = 1000
_VIEW_MPP = 1.0


def scaling_rows(folder: Path, encoder: str) -> Iterator[list[str]]:
    yield ["Slide", "Tiles at 10×", "Encoded", "Seconds", "÷ the first", "Not the model", "Peak GB"]
    runs = {shape: _diagnose(bench_slide(shape, folder), encoder) for shape in _SIZES}
    for shape, (cost, result) in runs.items():
        yield [
            str(shape),
            str(len(result.importance.boxes) if result.importance else 0),
            str(result.tiles_encoded),
            f"{cost.seconds:.1f}",
            f"{cost.seconds / runs[_SIZES[0]][0].seconds:.2f}",
            f"{1 - cost.noted['model'] / cost.seconds:.0%}",
            f"{cost.peak_gb:.2f}",
        ]


def diagnosing_rows(folder: Path, encoder: str) -> Iterator[list[str]]:
    yield [str(FULL_SIZE), "Encoded", "Seconds", "Times faster", "Peak GB"]
    slide = bench_slide(FULL_SIZE, folder)
    loader = fastest_loader(folder)
    peer = lazyslide_cost(slide, encoder, _VIEW_MPP, loader)
    runs = {str(loader): (peer, peer.noted["tiles"])}
    for options in ((), ("--budget", _FULL_SURVEY_BUDGET)):
        cost, result = _diagnose(slide, encoder, *options)
        survey_mpp = result.triage and result.triage.survey_mpp
        name = f"graphs.pathfinder, budget {result.budget}, survey at {survey_mpp:g} µm"
        runs[name] = cost, result.tiles_encoded
    for name, (cost, tiles) in runs.items():
        ratio = peer.seconds / cost.seconds
        yield [name, f"{tiles:.0f}", f"{cost.seconds:.1f}", f"{ratio:.1f}", f"{cost.peak_gb:.2f}"]


def _diagnose(slide: Path, encoder: str, *options: object) -> tuple[Cost, Result]:
    with TemporaryDirectory() as out:
        arguments = slide, "--encoder", encoder, "--out", out, *options
        cost = cost_of("evals.bench.ours", "graphs.pathfinder", *arguments)
        return cost, load_result(Path(out, slide.stem))
