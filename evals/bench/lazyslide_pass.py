"""LazySlide's exhaustive pass, with our encoder, from opening the slide to saved features."""

import sys
from functools import cache
from importlib.util import find_spec
from itertools import product
from multiprocessing import forkserver
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from evals.bench.processes import Cost, cost_of, note, timed
from evals.bench.slides import FULL_SIZE, bench_slide
from tools.errors import UsageError
from tools.machine import usable_cpus

# Asked for exactly 4×, LazySlide passes over a level at 4.0001 and shrinks the finest one.
_SLACK = 1.001


class Loader(NamedTuple):
    reader: str
    workers: int

    def __str__(self) -> str:
        return f"LazySlide ({self.reader}, {self.workers} workers)"


def lazyslide_cost(slide: Path, encoder: str, mpp: float, loader: Loader) -> Cost:
    if not find_spec("lazyslide"):
        raise UsageError('LazySlide is not installed; run `pip install ".[bench]"`.')
    return cost_of(__name__, slide, encoder, mpp, *loader)


@cache
def fastest_loader(folder: Path) -> Loader:
    """On the full-size slide at 10×, with an encoder that does nothing."""
    slide = bench_slide(FULL_SIZE, folder)
    loaders = (Loader(*each) for each in product(("openslide", "fastslide"), (0, usable_cpus())))
    return min(loaders, key=lambda each: lazyslide_cost(slide, "nothing", 1.0, each).noted["slide"])


def _run(slide: str, encoder_name: str, mpp: str, reader: str, workers: str) -> None:
    # fastslide's threads deadlock in a forked worker, so those come from a server, loaded ahead.
    needs_server = reader == "fastslide" and int(workers) > 0
    if needs_server:
        forkserver.set_forkserver_preload(["lazyslide", "wsidata.dataset"])
        forkserver.ensure_running()

    import lazyslide
    import lazyslide_models  # noqa: F401 (it would be imported inside the timing)
    import torch

    from evals.bench.encoders import bench_encoder

    encoder = bench_encoder(encoder_name)

    def encode(tiles: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(encoder.encode_images(tiles.numpy()))

    def embed(store: Path) -> None:
        wsi = lazyslide.open_wsi(slide, store=str(store), reader=reader)
        lazyslide.pp.find_tissues(wsi)
        lazyslide.pp.tile_tissues(wsi, encoder.info.input_px, mpp=float(mpp) * _SLACK)
        lazyslide.tl.feature_extraction(
            wsi,
            encode,
            device="cpu",
            batch_size=64,
            num_workers=int(workers),
            pbar=False,
            multiprocessing_context="forkserver" if needs_server else None,
        )
        wsi.write()
        note("tiles", len(wsi.shapes["tiles"]))

    with TemporaryDirectory() as scratch:
        timed("slide", embed)(Path(scratch, "slide.zarr"))


if __name__ == "__main__":
    _run(*sys.argv[1:])
