"""Areas drawn in QuPath (GeoJSON), ASAP or ImageScope (XML)."""

import json
from collections.abc import Iterator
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

_IMAGESCOPE_ELLIPSE, _IMAGESCOPE_LINES = "2", ("3", "4", "5")  # arrows, rulers and counters
_ASAP_POINTS = ("dot", "pointset", "measurement")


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


def read_annotations(path: Path) -> Annotations:
    """The union of every area in the file. Points and lines enclose nothing, and are skipped."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB; export annotations only.")
    text = read_text(path).strip()
    is_xml = text.startswith("<")
    # Counted in the text, since parsing millions of them is what takes the time and memory.
    if text.count("<" if is_xml else "[") > MAX_VERTICES:
        raise InputError(f"{path} has over {MAX_VERTICES:,} vertices and shapes; simplify it.")
    try:
        area = _xml_area(_parsed(text)) if is_xml else _geojson_area(text)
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
    if area.is_empty:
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


def _geojson_area(text: str) -> shapely.Geometry:
    geometries = list(_geometries(json.loads(text)))
    return _union([shapely.geometry.shape(geometry) for geometry in geometries])


def _geometries(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for child in node:
            yield from _geometries(child)
    elif node["type"] in ("FeatureCollection", "GeometryCollection"):
        yield from _geometries(node.get("features") or node.get("geometries") or [])
    elif node["type"] == "Feature":
        # The root object is the whole image, whatever the user drew.
        if (node.get("properties") or {}).get("objectType") != "root":
            yield from _geometries(node["geometry"] or [])
    elif node["type"] in ("Polygon", "MultiPolygon"):
        yield node


def _parsed(text: str) -> Element:
    depth = 0
    for event, element in ElementTree.iterparse(StringIO(text), ("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > MAX_XML_DEPTH:
            raise ValueError(f"it nests over {MAX_XML_DEPTH} levels deep")
        root: Element = element
    return root


def _xml_area(root: Element) -> shapely.Geometry:
    if root.tag == "ASAP_Annotations":
        return _union(
            [
                _polygon(_points(shape, "Coordinate"))
                for shape in root.iterfind("Annotations/Annotation")
                if shape.get("Type", "").lower() not in _ASAP_POINTS
            ]
        )
    if root.tag != "Annotations":
        raise ValueError(f"its root is <{root.tag}>")
    return _union([_imagescope_layer(layer) for layer in root.iterfind("Annotation")])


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
