"""The pictures inside a run's report, which outlive the slide's move."""

import base64
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path

from tools.cohorts.results import REPORT_NAME
from tools.files import read_text
from tools.slides.geometry import Box
from tools.viewer.run_files import NotFoundError, cached_by_file, file_in

_JPEG_URI = "data:image/jpeg;base64,"


def saved_pictures(run: Path) -> dict[Box | None, bytes]:
    """A JPEG for each view's box, and under None the overview, which comes first."""
    try:
        return _read(file_in(run, REPORT_NAME))
    except NotFoundError:
        return {}


@cached_by_file(4)
def _read(path: Path) -> dict[Box | None, bytes]:
    report = _Report()
    report.feed(read_text(path))
    return report.pictures


class _Report(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pictures: dict[Box | None, bytes] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        named = dict(attrs)
        uri, place = named.get("src") or named.get("href") or "", named.get("data-box")
        if uri.startswith(_JPEG_URI) and tag in ("img", "image"):
            with suppress(ValueError, TypeError):
                box = Box(*map(int, place.split())) if place else None
                self.pictures.setdefault(box, base64.b64decode(uri.removeprefix(_JPEG_URI)))
