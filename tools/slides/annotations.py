"""Areas drawn in QuPath (GeoJSON), ASAP or ImageScope (XML)."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import shapely
from defusedxml import DefusedXmlException, ElementTree
from shapely import affinity
from shapely.errors import ShapelyError

from tools.errors import InputError
from tools.files import read_text
from tools.slides.geometry import Box

MAX_BYTES = 100_000_000
MAX_VERTICES = 1_000_000
MAX_XML_DEPTH = 100
MAX_COORDINATE_PX = 1e8
ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml")

_INSIDE_SHARE = 0.5
_IMAGESCOPE_ELLIPSE, _IMAGESCOPE_LINES = "2", ("3", "4", "5")  # arrows, rulers and counters
_ASAP_POINTS = ("dot", "pointset", "measurement")

_Named = tuple[str, shapely.Geometry]
"""An area, after the class, group or layer that it was drawn in."""


@dataclass(frozen=True)
class Annotations:
    area: shapely.Geometry
    from_scanned_corner: bool
    """QuPath counts from the corner of the scanned area; the others from the slide's."""

    def on_slide(self, bounds: Box) -> shapely.Geometry:
        """The area in absolute level-0 pixels."""
        if self.from_scanned_corner:
            return affinity.translate(self.area, bounds.x, bounds.y)
        return self.area


def read_annotations(
    path: Path, is_left_out: Callable[[str], bool] = lambda name: False
) -> Annotations:
    """The union of the file's areas. Points and lines enclose nothing, and are skipped.

    An area whose class `is_left_out` is cut out of the others, except of those drawn inside it.
    """
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB; export annotations only.")
    text = read_text(path).strip()
    is_xml = text.startswith("<")
    # Counted in the text, since parsing millions of them is what takes the time and memory.
    if text.count("<" if is_xml else "[") > MAX_VERTICES:
        raise InputError(f"{path} has over {MAX_VERTICES:,} vertices and shapes; simplify it.")
    try:
        named = _xml_areas(_parsed(text)) if is_xml else _geojson_areas(json.loads(text), "")
        wanted, left_out = _sorted_out(named, is_left_out)
        area = shapely.union_all(_cut(wanted, left_out))
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities; export it again without them.") from None
    except (
        ParseError,
        ShapelyError,
        AttributeError,
        LookupError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path} is not QuPath GeoJSON, ASAP XML or ImageScope XML ({str(error)[:120]}); "
            "export it again."
        ) from None
    if not wanted and not left_out:
        raise InputError(f"{path} encloses no area; draw a polygon, rectangle or ellipse.")
    return Annotations(area, from_scanned_corner=not is_xml)


def annotations_for(path: Path, slide_id: str) -> Path:
    """`path` itself, or this slide's file in that folder."""
    if not path.is_dir():
        return path
    if found := find_annotations(path, slide_id):
        return found
    raise InputError(f"{path} has no {slide_id}.geojson or {slide_id}.xml; add it.")


def find_annotations(folder: Path, slide_id: str) -> Path | None:
    candidates = (folder / f"{slide_id}{suffix}" for suffix in ANNOTATION_SUFFIXES)
    return next((path for path in candidates if path.is_file()), None)


def _sorted_out(
    named: Iterable[_Named], is_left_out: Callable[[str], bool]
) -> tuple[list[shapely.Geometry], list[shapely.Geometry]]:
    by_name = defaultdict(list)
    for name, shape in named:
        by_name[name].append(shape)
    wanted: list[shapely.Geometry] = []
    left_out: list[shapely.Geometry] = []
    for name, shapes in by_name.items():
        pieces = [piece for piece in shapely.get_parts(_union(shapes)) if piece.area]
        (left_out if is_left_out(name) else wanted).extend(pieces)
    return wanted, left_out


def _cut(
    wanted: list[shapely.Geometry], left_out: list[shapely.Geometry]
) -> list[shapely.Geometry]:
    nearby = shapely.STRtree(left_out)

    def cut(piece: shapely.Geometry) -> shapely.Geometry:
        others = nearby.geometries[nearby.query(piece)]
        around = shapely.area(piece.intersection(others)) > _INSIDE_SHARE * piece.area
        return piece.difference(shapely.union_all(others[~around]))

    return list(map(cut, wanted)) if left_out else wanted


def _geojson_areas(node: Any, name: str) -> Iterator[_Named]:
    if isinstance(node, list):
        for child in node:
            yield from _geojson_areas(child, name)
    elif node["type"] in ("FeatureCollection", "GeometryCollection"):
        yield from _geojson_areas(node.get("features") or node.get("geometries") or [], name)
    elif node["type"] == "Feature":
        properties = node.get("properties") or {}
        kind = properties.get("classification") or ""
        if isinstance(kind, dict):  # QuPath lists the parts of a derived class, its base first
            kind = kind.get("name") or (kind.get("names") or [""])[0]
        # The root object is the whole image, whatever the user drew.
        if properties.get("objectType") != "root":
            yield from _geojson_areas(node["geometry"] or [], str(kind))
    elif node["type"] in ("Polygon", "MultiPolygon"):
        yield name, shapely.geometry.shape(node)


def _parsed(text: str) -> Element:
    depth = 0
    for event, element in ElementTree.iterparse(StringIO(text), ("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > MAX_XML_DEPTH:
            raise ValueError(f"it nests over {MAX_XML_DEPTH} levels deep")
        root: Element = element
    return root


def _xml_areas(root: Element) -> list[_Named]:
    if root.tag == "ASAP_Annotations":
        return [
            (shape.get("PartOfGroup", ""), _polygon(_points(shape, "Coordinate")))
            for shape in root.iterfind("Annotations/Annotation")
            if shape.get("Type", "").lower() not in _ASAP_POINTS
        ]
    if root.tag != "Annotations":
        raise ValueError(f"its root is <{root.tag}>")
    return [(each.get("Name", ""), _imagescope_layer(each)) for each in root.iterfind("Annotation")]


def _imagescope_layer(layer: Element) -> shapely.Geometry:
    drawn: list[shapely.Geometry] = []
    cut_out: list[shapely.Geometry] = []
    for region in layer.iterfind("Regions/Region"):
        if region.get("Type") in _IMAGESCOPE_LINES:
            continue
        points = _points(region, "Vertex")
        if region.get("Type") == _IMAGESCOPE_ELLIPSE:  # two corners of the box around it
            left, top, right, bottom = shapely.MultiPoint(points).bounds
            circle = shapely.Point((left + right) / 2, (top + bottom) / 2).buffer(0.5)
            shape = affinity.scale(circle, right - left, bottom - top)
        else:
            shape = _polygon(points)
        (cut_out if region.get("NegativeROA") == "1" else drawn).append(shape)
    return _union(drawn).difference(_union(cut_out))


def _points(shape: Element, tag: str) -> list[tuple[float, float]]:
    def number(text: str) -> float:
        return float(text.replace(",", "."))  # ASAP writes the decimal mark of the user's locale

    return [(number(point.attrib["X"]), number(point.attrib["Y"])) for point in shape.iter(tag)]


def _polygon(points: list[tuple[float, float]]) -> shapely.Geometry:
    return shapely.Polygon(points if len(points) >= 3 else None)


def _union(shapes: list[shapely.Geometry]) -> shapely.Geometry:
    coordinates = shapely.get_coordinates(shapes)
    if not (abs(coordinates) < MAX_COORDINATE_PX).all():
        raise ValueError("a coordinate is no position on a slide")
    # Freehand outlines often cross themselves.
    return shapely.union_all(shapely.make_valid(shapes, method="structure", keep_collapsed=False))
