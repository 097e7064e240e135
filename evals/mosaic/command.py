"""`python -m evals mosaic`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evals.mosaic.cohort import MosaicSettings, make_mosaics
from tools.command import stdout


def mosaic(
    tiles: Path, /, *, out: Path, settings: Annotated[MosaicSettings, Parameter(name="*")]
) -> None:
    """Build made-up slides from real tiles, with lesions of known outline.

    Args:
        tiles: A folder with tiles.csv (path, label, group), or with a subfolder for each label.
        out: The cohort's folder; slides are added to any that are there.
    """
    sheet = make_mosaics(tiles, out, settings)
    stdout.print(f"Mosaics: {out / 'slides'}\nLesions: {out / 'annotations'}\nLabels: {sheet}")
