"""`python -m evals bench`"""

from pathlib import Path
from typing import Literal

from tools.command import print_table, stderr, stdout
from tools.files import cache_folder


def bench(
    *parts: Literal["reading", "diagnosing"], encoder: str = "siglip", slides: Path | None = None
) -> None:
    """Time the reader beside OpenSlide and fastslide, and a diagnosis of a full-size slide.

    Args:
        parts: What to time; everything by default. Keep the machine otherwise idle.
        encoder: The encoder for the diagnosis.
        slides: Where to keep the made-up slides, which take 3 GB; your cache by default.
    """
    from evals.bench.diagnosing import diagnosing_rows
    from evals.bench.reading import reading_rows

    folder = slides or cache_folder() / "bench"
    tables = {"reading": reading_rows(folder), "diagnosing": diagnosing_rows(folder, encoder)}
    for part in parts or tables:
        stderr.print(f"Timing {part}…")
        header, *rows = tables[part]
        print_table(header, rows)
        stdout.print()
