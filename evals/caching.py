"""An encoder that remembers tiles on disk. For accuracy runs only, never for timings."""

import hashlib
from pathlib import Path

import numpy as np

from tools.arrays import Floats, Pixels
from tools.files import replacing
from tools.models.encoder import Encoder


class RememberingEncoder(Encoder):
    def __init__(self, encoder: Encoder, folder: Path) -> None:
        vars(self).update(vars(encoder))
        self._folder = folder / encoder.info.space

    def encode_images(self, tiles: Pixels) -> Floats:
        paths = self._paths(tiles, "vector")
        if new := [index for index, path in enumerate(paths) if not path.exists()]:
            _save([paths[index] for index in new], super().encode_images(tiles[new]))
        return np.stack([np.load(path) for path in paths])

    def encode_with_tokens(self, tiles: Pixels) -> tuple[Floats, Floats]:
        kinds = self._paths(tiles, "vector"), self._paths(tiles, "tokens")
        if not all(path.exists() for path in kinds[1]):
            for paths, arrays in zip(kinds, super().encode_with_tokens(tiles), strict=True):
                _save(paths, arrays)
        vectors, tokens = (np.stack([np.load(path) for path in paths]) for paths in kinds)
        return vectors, tokens

    def _paths(self, tiles: Pixels, kind: str) -> list[Path]:
        return [self._folder / f"{hashlib.sha256(t.tobytes()).hexdigest()}.{kind}" for t in tiles]


def _save(paths: list[Path], arrays: Floats) -> None:
    for path, array in zip(paths, arrays, strict=True):
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, array)
