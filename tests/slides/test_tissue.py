import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.slides.synthetic import PALE, PINK, scene, texture
from tools.slides.geometry import Box
from tools.slides.slide import open_slide
from tools.slides.stain import Stain
from tools.slides.tiles import cover_tissue, plan_tiles
from tools.slides.tissue import Tissue, find_tissue

BLOCK = (100, 100, 300, 300)


def tissue_of(folder, pixels, mpp=8.0):
    Image.fromarray(pixels).save(folder / "a.png", compress_level=0)
    return tissue_in(folder / "a.png", mpp)


def tissue_in(path, mpp=None):
    with open_slide(path, mpp) as slide:
        return find_tissue(slide)


@pytest.mark.parametrize("glass_tint", [(1, 1, 1), (0.97, 0.94, 0.96), (0.86, 0.93, 1)])
def test_pale_tissue_is_kept_against_the_slides_own_glass(tmp_path, glass_tint):
    pixels = scene(800, 600, [(BLOCK, PINK), ((500, 100, 200, 300), PALE)])
    tissue = tissue_of(tmp_path, (pixels * glass_tint).astype(np.uint8))
    assert tissue.share_in([BLOCK, (500, 100, 200, 300)]).min() > 0.98
    assert tissue.share_in((0, 420, 800, 180)) == 0


def test_a_lumen_is_tissue_but_a_wide_hole_is_glass(tmp_path):
    pixels = scene(800, 600, [(BLOCK, PINK)])
    pixels[120:138, 120:138] = pixels[200:350, 200:350] = pixels[0, 0]
    shares = tissue_of(tmp_path, pixels).share_in([(120, 120, 18, 18), (205, 205, 140, 140)])
    assert shares.tolist() == [1, 0]


@pytest.mark.parametrize("pen", [(50, 160, 130), (50, 110, 200), (20, 18, 18), (205, 20, 25)])
def test_pen_is_dropped_on_glass_and_on_tissue(tmp_path, pen):
    pixels = scene(800, 600, [(BLOCK, PINK)])
    cv2.line(pixels, (20, 250), (780, 250), pen, 30)
    tissue = tissue_of(tmp_path, cv2.GaussianBlur(pixels, (3, 3), 0))
    assert tissue.share_in((0, 236, 800, 28)) == 0
    assert tissue.share_in((100, 100, 300, 110)) > 0.98


@pytest.mark.parametrize("colour", [(200, 60, 85), (85, 55, 40), (45, 25, 110)])
def test_blood_melanin_and_dense_nuclei_are_kept(tmp_path, colour):
    pixels = scene(800, 600, [(BLOCK, PINK)])
    grain = np.random.default_rng(0).normal(0, 12, (100, 100, 1))
    pixels[200:300, 200:300] = (colour + grain).clip(0, 255)
    tissue = tissue_of(tmp_path, pixels)
    assert tissue.share_in((200, 200, 100, 100)) > 0.95
    assert tissue.stain == Stain.HE


@pytest.mark.parametrize("edge", [(60, 60, 60), (170, 140, 190)])
def test_a_coverslip_edge_is_not_tissue(tmp_path, edge):
    pixels = scene(800, 600, [])
    cv2.line(pixels, (700, 0), (720, 600), edge, 8)
    assert tissue_of(tmp_path, pixels).stain == Stain.NONE


def test_a_tiny_biopsy_gets_a_tile(tmp_path):
    pixels = scene(2000, 1500, [])
    pixels[1000:1016, 1000:1016] = texture(16, 16)
    tissue = tissue_of(tmp_path, pixels)
    assert tissue.area_mm2 == pytest.approx(0.016, rel=0.2)
    assert plan_tiles(tissue, 8.0, 224)


@settings(max_examples=40)
@given(
    bounds=st.builds(Box, *[st.integers(0, 9000)] * 2, *[st.integers(200, 9000)] * 2),
    seed=st.integers(0, 99),
    mpp=st.floats(0.25, 8),
)
def test_tiles_cover_all_tissue_and_start_on_the_slide(bounds, seed, mpp):
    mask = np.random.default_rng(seed).random((bounds.height // 16, bounds.width // 16)) < 0.02
    mask[0, 0] = True
    tissue = Tissue(bounds, 0.5, np.zeros(0), mask, mask, mask, Stain.HE)
    tiles = cover_tissue(tissue, mpp, 224)
    assert tissue.seen_fraction(tiles) == 1
    for tile in tiles:
        assert tile.width >= 224
        assert bounds.x <= tile.x <= max(bounds.x, bounds.right - tile.width)
        assert bounds.y <= tile.y <= max(bounds.y, bounds.bottom - tile.height)
    assert set() < set(plan_tiles(tissue, mpp, 224)) <= set(tiles)


def test_the_skin_sample(sample_slide):
    tissue = tissue_in(sample_slide)
    assert tissue.stain == Stain.HE
    assert tissue.share_in([(900, 2300, 600, 600), (0, 1500, 500, 900)]).tolist() == [1, 0]


@pytest.mark.parametrize("pen", ["green", "black"])
def test_real_ink_is_excluded(shared_data, pen):
    folder = shared_data / "slides/thumbs/histoqc"
    mask = tissue_in(folder / f"pen_{pen}.png", 16).mask
    ink = np.asarray(Image.open(folder / f"pen_{pen}_mask.png").convert("L")) > 127
    assert mask[ink].mean() < 0.05


def test_real_dark_tissue_stays_and_real_glass_goes(shared_data):
    assert tissue_in(shared_data / "slides/fields/metastatic-melanoma.tif", 0.22).mask.mean() > 0.99
    glass = sorted((shared_data / "slides/tiles").iterdir())
    assert [tissue_in(path, 0.5).stain for path in glass] == [Stain.NONE] * 3


def test_real_tiles_of_every_hue_are_he(shared_data):
    tiles = sorted(shared_data.glob("tiles-*/*/*.jpeg"))[::5]
    assert len(tiles) > 300
    assert {tissue_in(path, 1.0).stain for path in tiles} == {Stain.HE}
