"""The tuned reader gives OpenSlide's pixels."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from evals.bench.slides import Shape, bench_slide
from tests.slides.synthetic import scene, write_slide
from tools.arrays import resize
from tools.slides.geometry import Box
from tools.slides.jpeg2000 import can_shrink, decode_jpeg_2000
from tools.slides.slide import Slide, open_slide
from tools.slides.sources import open_source
from tools.slides.tiled_tiff import TiledTiffSource
from tools.slides.tiles import plan_tiles, read_batches, tile_side_px
from tools.slides.tissue import find_tissue


@pytest.fixture(scope="module", params=["sample", "ycbcr", "rgb", "jpeg2000", "frozen"])
def readers(request, tmp_path_factory, sample_slide):
    folder = tmp_path_factory.mktemp("slide")
    path = {
        "sample": lambda: sample_slide,
        "ycbcr": lambda: write_slide(folder / "a.svs"),
        "rgb": lambda: bench_slide(Shape(2400, 1920, 0.5, 256), folder),
        "jpeg2000": lambda: bench_slide(Shape(2400, 1920, 0.5, codec="jpeg2000"), folder),
        "frozen": lambda: (
            request.getfixturevalue("shared_data") / "slides/wsi/tcga-cr-7395-01a-01-ts1.svs"
        ),
    }[request.param]()
    with open_slide(path, 0.5) as fast, Slide(path, open_source(path), fast.scale) as exact:
        assert isinstance(fast._source, TiledTiffSource)
        fast._source._exact.read = None  # so that no read passes by falling back
        yield fast, exact


@settings(max_examples=15)
@given(box=st.builds(Box, *[st.integers(-300, 2500)] * 2, *[st.integers(1, 500)] * 2))
def test_an_exact_level_matches_within_one_grey_level(readers, box):
    fast, exact = (slide.read(box, 0.5).astype(int) for slide in readers)
    assert np.abs(fast - exact).max() <= 1


@pytest.mark.parametrize("mpp", [1, 2, 4, 8])
def test_a_shrunk_read_shows_the_same_field(readers, mpp):
    fast, exact = (slide.read(Box(512, 512, 1280, 1280), mpp).astype(int) for slide in readers)
    assert np.abs((fast - exact).mean(axis=(0, 1))).max() < 1.5
    assert np.corrcoef(fast[..., 1].ravel(), exact[..., 1].ravel())[0, 1] > 0.85


def test_a_scale_near_a_power_of_two_is_read_with_no_resampling(sample_slide):
    with open_slide(sample_slide) as slide:
        boxes = plan_tiles(find_tissue(slide), 1.0, 224)[:4]
        ((_, tiles),) = read_batches(slide, boxes, 224, 4)
        whole = [resize(slide.read(box, slide.mpp), (224, 224)) for box in boxes]
    assert np.abs(tiles.astype(int) - whole).mean() < 1


@given(slide_mpp=st.floats(0.1, 2), mpp=st.floats(0.1, 32))
def test_a_tile_stays_within_four_percent_of_its_scale(slide_mpp, mpp):
    actual_mpp = tile_side_px(slide_mpp, mpp, 224) * slide_mpp / 224
    assert actual_mpp == pytest.approx(max(mpp, slide_mpp), rel=0.0425)


@pytest.fixture(scope="module")
def tissue_tile(sample_slide):
    with open_slide(sample_slide) as slide:
        return slide.read(Box(900, 2000, 240, 240), slide.mpp)


def jpeg_2000(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG2000", no_jp2=True, **options)
    return file.getvalue()


@pytest.mark.parametrize("shrink", [2, 4, 8])
@pytest.mark.parametrize(
    "options",
    [
        {"irreversible": True},
        {"irreversible": True, "mct": 1, "progression": "RLCP", "quality_layers": [20, 2]},
        {"irreversible": True, "progression": "RPCL", "precinct_size": (128, 128)},
    ],
)
def test_a_shrunk_jpeg_2000_tile_is_near_the_block_means(tissue_tile, options, shrink):
    data = jpeg_2000(tissue_tile, **options)
    means = resize(imagecodecs.jpeg2k_decode(data), (240 // shrink,) * 2).astype(int)
    with Image.open(io.BytesIO(data)) as wavelet:
        wavelet.reduce = shrink.bit_length() - 1
        wavelet.load()
        plain_error = np.abs(np.asarray(wavelet) - means).mean()
    error = np.abs(decode_jpeg_2000(data, shrink, is_ycbcr=False) - means).mean()
    assert error < 0.7 * plain_error


@pytest.mark.parametrize(
    "options",
    [
        {"quality_layers": [20, 2]},
        {"progression": "CPRL"},
        {"tile_size": (128, 128)},
        {"num_resolutions": 1},
    ],
)
def test_a_codestream_that_cannot_be_cut_is_decoded_whole(options):
    data = jpeg_2000(scene(256, 256, []), **options)
    assert (can_shrink(data, 1), can_shrink(data, 2)) == (True, False)


@given(at=st.integers(0, 140), value=st.integers(0, 255), length=st.integers(0, 400))
def test_a_damaged_header_is_judged_without_an_error(at, value, length):
    data = bytearray(jpeg_2000(scene(64, 64, [])))
    data[at] = value
    assert can_shrink(bytes(data[:length]), 1)
    assert not can_shrink(bytes(data[: min(length, 60)]), 4)


def test_each_stored_tile_is_decoded_once(tmp_path, monkeypatch):
    decoded, decode = [], TiledTiffSource._decode
    monkeypatch.setattr(
        TiledTiffSource, "_decode", lambda self, *key: decoded.append(key) or decode(self, *key)
    )
    with open_slide(write_slide(tmp_path / "a.svs")) as slide:
        list(read_batches(slide, plan_tiles(find_tissue(slide), 1.0, 224), 224, 8))
    assert len(decoded) == len(set(decoded)) > 20


def test_a_tile_left_out_of_the_file_is_background(tmp_path):
    path = write_slide(tmp_path / "a.svs", downsamples=[1])
    with tifffile.TiffFile(path, mode="r+") as tiff:
        lengths = tiff.pages[0].tags["TileByteCounts"]
        lengths.overwrite([0 if index == 18 else n for index, n in enumerate(lengths.value)])
    with open_slide(path) as slide:
        assert slide.read(Box(512, 512, 256, 256), 1.0).min() == 255
        assert not slide.unreadable
