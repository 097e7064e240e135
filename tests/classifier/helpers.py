"""Made-up cohorts of features, whose answer is known."""

import h5py
import numpy as np

from tools.cohorts.tables import write_table
from tools.learning.bags import Examples

WIDTH = 16


def make_bag(label, rng, tiles=20, share=1.0, signal=2.0):
    """A share of the tiles, the first ones, lean along the class's own axis."""
    bag = rng.normal(size=(tiles, WIDTH)).astype(np.float32)
    bag[: round(share * tiles), label] += signal
    return bag


def make_examples(count, classes=2, seed=0, **bag_options):
    rng, labels = np.random.default_rng(seed), np.arange(count) % classes
    bags = [[make_bag(label, rng, **bag_options)] for label in labels]
    return Examples(bags, labels, np.arange(count).astype(str), np.full(count, ""))


def write_clam(path, features, step=256):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = features
        file["coords"] = step * np.array([divmod(row, 5) for row in range(len(features))])
    return path


def write_cohort(folder, count, prefix="s", seed=0, **columns):
    """Lung features under `features/`, and `labels.csv`. A column is a function of the row."""
    rng, rows = np.random.default_rng(seed), []
    for row in range(count):
        write_clam(folder / "features" / f"{prefix}{row:03}.h5", make_bag(row % 2, rng))
        usual = {"case_id": f"{prefix}-p{row}", "slide_id": f"{prefix}{row:03}"}
        extra = {name: cell(row) for name, cell in columns.items()}
        rows.append(usual | {"label": ("LUAD", "LUSC")[row % 2]} | extra)
    write_table(folder / "labels.csv", rows)
    return ["--task", "lung", "--labels", folder / "labels.csv", "--features", folder / "features"]
