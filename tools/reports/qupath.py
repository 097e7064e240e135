"""Boxes as GeoJSON that QuPath opens in the right place."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tools.files import write_json
from tools.slides.geometry import Box

FORMAT = 1


@dataclass(frozen=True)
class Marked:
    box: Box
    name: str
    classification: str
    colour: Sequence[int]
    measurements: Mapping[str, float] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)


def write_geojson(
    path: Path,
    marks: Iterable[Marked],
    bounds: Box,
    object_type: Literal["annotation", "tile"] = "annotation",
) -> None:
    """QuPath crops a slide to `bounds`, and counts from their corner. It colours tiles by value."""
    features = [_feature(mark, bounds, object_type) for mark in marks]
    write_json(path, {"type": "FeatureCollection", "format": FORMAT, "features": features})


def _feature(mark: Marked, bounds: Box, object_type: str) -> dict[str, object]:
    left, top = mark.box.x - bounds.x, mark.box.y - bounds.y
    right, bottom = left + mark.box.width, top + mark.box.height
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {
            "objectType": object_type,
            "name": mark.name,
            "classification": {"name": mark.classification, "color": list(mark.colour)},
            "isLocked": True,
            "measurements": dict(mark.measurements),
            "metadata": dict(mark.metadata),
        },
    }
