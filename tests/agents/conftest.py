"""A tiny mosaic cohort cut from the skin sample, and the paper's agents trained on it."""

import numpy as np
import pytest
from PIL import Image

from evals.mosaic.cohort import MosaicSettings, make_mosaics
from graphs.train import AgentSettings, DataSettings, TrainSettings, train
from tools.slides.geometry import Box
from tools.slides.slide import open_slide

TASK = """
organ = "skin"
benign = "dermis"
classes = [{id = "dermis", name = "dermis"}, {id = "epidermis", name = "epidermis"}]
scales = {classifier_mpp = [1.0], zoom_mpp = 1.0}
"""
CORNERS = {"dermis": (780, 1850), "epidermis": (1090, 920)}


@pytest.fixture(scope="session")
def tiles(tmp_path_factory, sample_slide):
    folder = tmp_path_factory.mktemp("tiles")
    (folder / "task.toml").write_text(TASK)
    random = np.random.default_rng(0)
    with open_slide(sample_slide) as slide:
        for label, corner in CORNERS.items():
            (folder / label).mkdir()
            for index in range(8):
                box = Box(*(corner + random.integers(60, size=2)).tolist(), 128, 128)
                Image.fromarray(slide.read(box, slide.mpp)).save(folder / label / f"{index}.png")
    return folder


@pytest.fixture(scope="session")
def mosaics(tmp_path_factory, tiles):
    out = tmp_path_factory.mktemp("mosaics")
    for split, count, size in (("train", 6, 14), ("val", 6, 4), ("test", 2, 40)):
        settings = MosaicSettings(
            task=tiles / "task.toml",
            split=split,
            slides=count,
            tissue_tiles=size,
            lesion=(0.1, 0.1) if split == "test" else (0.3, 0.5),
        )
        make_mosaics(tiles, out, settings)
    return out


@pytest.fixture(scope="session")
def training_data(tiles, mosaics):
    return DataSettings(
        task=str(tiles / "task.toml"),
        labels=mosaics / "labels.csv",
        slides=mosaics / "slides",
        features=(mosaics / "features",),
        encoder="resnet18",
    )


@pytest.fixture(scope="session")
def paper_model(tmp_path_factory, training_data):
    """From slide labels alone."""
    out = tmp_path_factory.mktemp("model")
    agents = AgentSettings(agents="paper", describer="matching", epochs=1, cases=2)
    train(training_data, TrainSettings(out=out), lambda line: None, agents)
    return out
