"""Reading a few rows of an HDF5 array quickly, as training does for every slide in every epoch."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tools.learning.bags import Ints


@dataclass(frozen=True, slots=True)
class Block:
    """Where an array lies in one piece. Mapping it skips the cost of opening the file as HDF5."""

    offset_bytes: int
    dtype: np.dtype
    shape: tuple[int, int]
    version: tuple[int, int]

    @classmethod
    def of(cls, path: Path, dataset: Any) -> Self | None:
        offset = dataset.id.get_offset()  # None if it is chunked
        if offset is None or dataset.dtype.kind != "f" or dataset.file.userblock_size:
            return None
        return cls(offset, dataset.dtype, dataset.shape[-2:], _version(path))

    def read(self, path: Path, rows: slice | Ints) -> np.ndarray | None:
        """None if the file has changed since."""
        with suppress(OSError):
            if _version(path) == self.version:
                return np.memmap(path, self.dtype, "r", self.offset_bytes, self.shape)[rows]
        return None


def read_rows(dataset: Any, rows: slice | Ints) -> np.ndarray:
    """An array of rows must be ascending."""
    is_plain = not dataset.id.get_create_plist().get_nfilters()
    if isinstance(rows, slice) or dataset.chunks != (1, dataset.shape[-1]) or not is_plain:
        return np.asarray(dataset[..., rows, :]).reshape(-1, dataset.shape[-1])
    # CLAM and TRIDENT store a row to a chunk, and HDF5's own selection of many is slow.
    raw = b"".join(dataset.id.read_direct_chunk((row, 0))[1] for row in rows.tolist())
    return np.frombuffer(raw, dataset.dtype).reshape(len(rows), -1)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
