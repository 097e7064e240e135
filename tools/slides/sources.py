"""Where pixels come from: OpenSlide's formats and plain pictures, behind one protocol."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import openslide
from PIL import Image, ImageCms, ImageColor, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from tools.arrays import Pixels
from tools.errors import SlideError
from tools.slides.geometry import Box, Level

MAX_PICTURE_PIXELS = 150_000_000
WHITE = (255, 255, 255)
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_PICTURE_FORMATS = [
    plugin.format or ""
    for plugin in (
        PngImagePlugin.PngImageFile,
        JpegImagePlugin.JpegImageFile,
        TiffImagePlugin.TiffImageFile,
    )
]
_GIT_LFS_POINTER = b"version https://git-lfs"


class TileError(SlideError):
    """A part of the slide cannot be decoded."""


@dataclass(frozen=True)
class Layout:
    """All that is read of a file's metadata: nothing here can identify a patient."""

    vendor: str
    levels: tuple[Level, ...]
    bounds: Box
    """The scanned area. QuPath counts coordinates from its corner."""
    mpp_xy: tuple[float, float] | None = None
    objective_power: float | None = None
    background: tuple[int, ...] = WHITE
    icc_profile: ImageCms.ImageCmsProfile | None = None


class PixelSource(Protocol):
    layout: Layout

    def read(self, level: int, box: Box, size: tuple[int, int]) -> Pixels:
        """The level's `size` pixels from the corner of `box`; may be called from many threads."""

    def close(self) -> None: ...


def open_source(path: Path) -> PixelSource:
    try:
        with path.open("rb") as file:
            start = file.read(len(_GIT_LFS_POINTER))
    except OSError as error:
        raise SlideError(f"Cannot open the file ({error.strerror}); check its path.") from None
    if not start:
        raise SlideError("The file is empty; copy or download it again.")
    if start == _GIT_LFS_POINTER:
        raise SlideError("The file is a Git LFS pointer, not the slide; run `git lfs pull`.")
    if openslide.OpenSlide.detect_format(path):
        return OpenSlideSource(path)
    if path.suffix.lower() == ".mrxs":
        raise SlideError(
            f"An MRXS slide needs its data folder; put {path.stem!r}, whole, beside the file."
        )
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return PictureSource(path)
    raise SlideError(
        "The file is cut short or is no slide format that OpenSlide reads; copy it again, or "
        "convert it to pyramidal TIFF."
    )


class OpenSlideSource:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = self._open()
        self.layout = _openslide_layout(self._handle)

    def read(self, level: int, box: Box, size: tuple[int, int]) -> Pixels:
        try:
            region = self._handle.read_region((box.x, box.y), level, size)
        except openslide.OpenSlideError:
            # An error spoils a handle for every thread, so only a fresh, private one shows
            # whether this read is the bad one.
            self._handle = self._open()
            try:
                with self._open() as private:
                    region = private.read_region((box.x, box.y), level, size)
            except openslide.OpenSlideError as error:
                raise TileError(str(error)) from None
        return _on_background(region, self.layout.background)

    def close(self) -> None:
        self._handle.close()

    def _open(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self._path)
        except (openslide.OpenSlideError, OSError) as error:
            raise SlideError(
                f"OpenSlide knows this format but cannot open the file ({error}); export it as "
                "a brightfield RGB pyramidal TIFF."
            ) from None


class PictureSource:
    def __init__(self, path: Path) -> None:
        too_large = SlideError(
            f"The picture has no pyramid and over {MAX_PICTURE_PIXELS:,} pixels; convert it "
            "with `vips tiffsave IN OUT.tif --tile --pyramid`."
        )
        try:
            with Image.open(path, formats=_PICTURE_FORMATS) as picture:
                if picture.width * picture.height > MAX_PICTURE_PIXELS:
                    raise too_large
                if picture.mode.startswith(("I", "F")) or (
                    picture.mode == "L" and getattr(picture, "n_frames", 1) > 1
                ):
                    raise SlideError(
                        "The picture has separate channels or deep grey levels, as in "
                        "fluorescence; give an 8-bit RGB picture of an H&E slide."
                    )
                picture.load()
                self._picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
        except Image.DecompressionBombError:
            raise too_large from None
        except (OSError, ValueError, SyntaxError):
            raise SlideError(
                "The picture is cut short or is not an RGB PNG, JPEG or TIFF; copy or export it "
                "again."
            ) from None
        width, height = self._picture.size
        # A picture's dpi describes a print, never the tissue, so no scale is taken from it.
        self.layout = Layout("picture", (Level(width, height, 1.0),), Box(0, 0, width, height))

    def read(self, level: int, box: Box, size: tuple[int, int]) -> Pixels:
        shown = box.intersection(self.layout.bounds)
        region = Image.new("RGBA", size)
        if shown.area:
            part = self._picture.crop((shown.x, shown.y, shown.right, shown.bottom))
            region.paste(part, (shown.x - box.x, shown.y - box.y))
        return _on_background(region, WHITE)

    def close(self) -> None:
        self._picture.close()


def _on_background(region: Image.Image, colour: tuple[int, ...]) -> Pixels:
    """Unscanned areas are transparent, and would turn black if alpha were simply dropped."""
    canvas = Image.new("RGB", region.size, colour)
    canvas.paste(region, mask=region)
    return np.asarray(canvas)


def _openslide_layout(handle: openslide.OpenSlide) -> Layout:
    def number(name: str) -> float | None:
        with suppress(KeyError, ValueError):
            return float(handle.properties[f"openslide.{name}"])
        return None

    width, height = handle.dimensions
    mpp_x, mpp_y = number("mpp-x"), number("mpp-y")
    return Layout(
        vendor=handle.properties["openslide.vendor"],
        levels=tuple(
            Level(*size, downsample)
            for size, downsample in zip(
                handle.level_dimensions, handle.level_downsamples, strict=True
            )
        ),
        bounds=Box(
            round(number("bounds-x") or 0),
            round(number("bounds-y") or 0),
            round(number("bounds-width") or width),
            round(number("bounds-height") or height),
        ),
        mpp_xy=(mpp_x, mpp_y or mpp_x) if mpp_x else None,
        objective_power=number("objective-power"),
        background=ImageColor.getrgb(
            "#" + handle.properties.get("openslide.background-color", "ffffff")
        ),
        icc_profile=handle.color_profile,
    )
