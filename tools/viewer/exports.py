"""An export's folder, which replaces an earlier export and nothing of the user's."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from tools.cohorts.inputs import SlidePaths
from tools.errors import InputError
from tools.files import read_record_file, replacing, sha256_of, write_json
from tools.viewer.catalog import RunPaths, find_runs
from tools.viewer.heat_maps import write_heat_maps
from tools.viewer.review_files import Export, write_export
from tools.viewer.scans import Scans

FORMAT = 1
_MANIFEST_NAME = "export.json"


class _Manifest(BaseModel):
    files: dict[str, str]


def export_reviews(
    runs: RunPaths,
    out: str | Path = "reviews",
    *,
    reviewer: str | None = None,
    slides: SlidePaths | None = None,
    keep_unblinded: bool = False,
    heat_maps: bool = False,
) -> Export:
    """Write the export, in place of an earlier one that nobody has edited since."""
    folders, out = find_runs(runs), Path(out)
    earlier = _earlier_files(out)
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch)
        export = write_export(folders, Scans(slides), staged, reviewer, keep_unblinded)
        if heat_maps:
            export.counts |= write_heat_maps(folders, staged / "heat-maps")
        if not export.counts:
            raise InputError(
                " ".join(export.notes)
                or "There is nothing to export; review a slide with `python -m tools view` first."
            )
        files = {path.relative_to(staged).as_posix(): path for path in _files(staged)}
        digests = {name: sha256_of(path) for name, path in files.items()}
        for name, path in files.items():
            with replacing(out / name) as copy:
                shutil.copyfile(path, copy)
    for path in set(earlier) - {out / name for name in files}:
        path.unlink()
    write_json(out / _MANIFEST_NAME, {"format": FORMAT, "files": digests})
    return export


def _earlier_files(out: Path) -> list[Path]:
    """What an earlier export wrote. Anything else there is the user's, and stops this one."""
    manifest, digests = out / _MANIFEST_NAME, {}
    if manifest.is_file():
        digests = read_record_file(manifest, _Manifest, FORMAT).files
    found = []
    for path in _files(out):
        if path != manifest:
            digest = digests.get(path.relative_to(out).as_posix())
            if digest is None or digest != sha256_of(path):
                raise InputError(f"{path} is not as an export left it; choose another --out.")
            found.append(path)
    return found


def _files(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("[!.]*") if path.is_file())
