"""`library.json`: the books that a library holds. A book counts only once it is listed here."""

from pathlib import Path

import platformdirs
from pydantic import BaseModel

from tools.files import read_record_file, write_json

FORMAT = 1
CATALOG = "library.json"


class BookRecord(BaseModel):
    name: str
    title: str
    path: str
    sha256: str
    collection: str
    """Its Chroma collection, which never changes once it is listed."""
    passages: int
    pages: int | None
    scanned_pages: list[str]


class Catalog(BaseModel):
    format: int = FORMAT
    embedder: str
    space: str | None = None
    """A digest of the embedder's weights: Chroma takes any vectors of the right width."""
    books: list[BookRecord] = []


def default_folder() -> Path:
    return platformdirs.user_data_path("pathfinder-gmat") / "library"


def read_catalog(folder: Path) -> Catalog | None:
    path = folder / CATALOG
    return read_record_file(path, Catalog, FORMAT) if path.exists() else None


def write_catalog(folder: Path, catalog: Catalog) -> None:
    write_json(folder / CATALOG, catalog.model_dump())
