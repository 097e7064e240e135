"""`python -m evals.bench_viewer`: the viewer's tiles against OpenSlide's, and its long lists."""

import io
import json
import random
import shutil
import socket
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tools.cohorts.results import ResultRow, write_results
from tools.command import new_app, print_table, run_app
from tools.errors import UsageError
from tools.files import cache_folder, write_json
from tools.traces.records import TRACE_NAME, read_trace
from tools.viewer.results import RESULT_NAME, read_result

if TYPE_CHECKING:
    from playwright.sync_api import Browser

app = new_app("evals.bench_viewer", "Time the viewer.")

_DOWNSAMPLES = (1, 2, 4, 8, 16, 32)
_SCREEN_TILES = 6, 4
_GetTile = Callable[[int, int, int], bytes]


@app.command
def tiles(slide: Path | None = None, /, *, screens: int = 4) -> None:
    """Tiles per CPU second, beside OpenSlide's DeepZoomGenerator at the same size and quality.

    Args:
        slide: By default, a generated slide of 100,000 × 60,000 px.
        screens: How many screens of 24 tiles to fetch at each downsample.
    """
    from evals.bench_slides import FULL_SIZE, bench_slide
    from tools.slides.slide import open_slide
    from tools.viewer.pyramid import TILE_PX, Pyramid

    path = slide or bench_slide(FULL_SIZE, cache_folder() / "bench")
    pyramid, places, rows = Pyramid(open_slide(path)), random.Random(0), []
    totals: dict[str, float] = defaultdict(float)
    with _our_server(path) as ours_served, _plain_server(_deep_zoom(path)) as peer_served:
        ways = {
            "viewer, HTTP": ours_served,
            "DeepZoom, HTTP": peer_served,
            "viewer, call": pyramid.tile,
            "DeepZoom, call": _deep_zoom(path),
        }
        for get_tile in ways.values():
            get_tile(pyramid.top_level, 0, 0)
        for downsample in _DOWNSAMPLES:
            level = pyramid.top_level - downsample.bit_length() + 1
            grid = [-(-side // TILE_PX) for side in pyramid.size(level)]
            wanted = [_screen(grid, places) for _ in range(screens)]
            seconds: dict[str, float] = defaultdict(float)
            for screen in wanted:
                for name in places.sample(list(ways), len(ways)):
                    began = time.process_time()
                    for column, row in screen:
                        ways[name](level, column, row)
                    seconds[name] += time.process_time() - began
            seconds["tiles"] = sum(map(len, wanted))
            for name, value in seconds.items():
                totals[name] += value
            rows.append(_rates(str(downsample), seconds, list(ways)))
    print_table(("downsample", *ways, "HTTP ratio"), [*rows, _rates("all", totals, list(ways))])


@app.command
def pages(run: Path, /, *, count: int = 5000) -> None:
    """Seconds that Chromium takes over a long list of slides and a long trace.

    Args:
        run: One slide's folder from graphs.pathfinder; its result and its trace are repeated.
        count: How many slides, and how many runs in the trace.
    """
    from tools.viewer.server import serve

    rows = []

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        began, used = time.perf_counter(), time.process_time()
        yield
        rows.append(
            (name, f"{time.perf_counter() - began:.2f}", f"{time.process_time() - used:.2f}")
        )

    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        last = repeat_slides(run, Path(scratch), count)
        repeat_trace(run, last, count)
        with serve(scratch) as viewer:
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            page.set_default_timeout(120_000)
            with timed(f"open a list of {count:,} slides"):
                page.goto(viewer.address)
                page.locator(".run").first.wait_for()
            rows.append(("scroll it, slowest redraw", f"{page.evaluate(_SLOWEST_SCROLL):.3f}", ""))
            with timed("filter it"):
                page.get_by_label("Filter").fill(last.name)
                page.get_by_text(f"1 of {count:,}").wait_for()
            with timed("open a slide"):
                page.locator(".run").click()
                page.locator(".tools .switch").first.wait_for()
            megabytes = (last / TRACE_NAME).stat().st_size / 1e6
            with timed(f"open a trace of {count:,} runs ({megabytes:.0f} MB)"):
                page.get_by_role("tab", name="Trace").click()
                page.locator(".span").first.wait_for()
            rows.append(("scroll it, slowest redraw", f"{page.evaluate(_SLOWEST_SCROLL):.3f}", ""))
            with timed("show one run"):
                page.locator(".span").last.click()
                page.locator(".details h2").wait_for()
            for name, words in (("search it", "survey_slide"), ("search it again", "no-such-word")):
                with timed(name), page.expect_response("**/search?*"):
                    page.get_by_label("Search the trace").fill(words)
    print_table(("action", "seconds", "server's CPU seconds"), rows)


_SLOWEST_SCROLL = """() => {
  const list = document.querySelector(".virtual");
  let slowest = 0;
  for (let step = 1; step <= 50; step++) {
    const began = performance.now();
    list.scrollTop = list.scrollHeight * step / 50;
    list.dispatchEvent(new Event("scroll"));
    list.lastChild.lastChild.getBoundingClientRect();
    slowest = Math.max(slowest, performance.now() - began);
  }
  return slowest / 1000;
}"""


@contextmanager
def chromium() -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        raise UsageError("There is no `chromium` on PATH; install it with the package manager.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def repeat_slides(run: Path, out: Path, count: int) -> Path:
    """A runs folder that holds one result under many names. Gives the last one's folder."""
    result, names = read_result(run), [f"slide-{number:05}" for number in range(count)]
    for number, name in enumerate(names):
        (out / name).mkdir(parents=True)
        if number % 10_000 == 0:  # file systems limit a file's links
            original = shutil.copyfile(run / RESULT_NAME, out / name / RESULT_NAME)
        else:
            (out / name / RESULT_NAME).hardlink_to(original)
    rows = (
        ResultRow(name, "indeterminate", "zero-shot", probabilities=result.probabilities)
        for name in names
    )
    write_results(out, rows, list(result.class_names))
    return out / names[-1]


def repeat_trace(run: Path, out: Path, count: int) -> None:
    """A trace of `count` runs: the real one's steps, over and over beneath its root."""
    root, *steps = read_trace(run)
    lap = root.end_time - root.start_time
    records = [root.model_copy(update={"end_time": root.start_time + lap * count / len(steps)})]
    for number in range(count - 1):
        laps, step = number // len(steps), steps[number % len(steps)]
        changes = {
            "id": f"{laps}-{step.id}",
            "dotted_order": step.dotted_order.replace(".", f".{laps:06}"),
            "start_time": step.start_time + laps * lap,
            "end_time": step.end_time + laps * lap,
        }
        records.append(step.model_copy(update=changes))
    with (out / TRACE_NAME).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(each.model_dump(mode="json")) + "\n" for each in records)


def _screen(grid: list[int], places: random.Random) -> list[tuple[int, int]]:
    """A screenful of tiles somewhere in the middle of the slide, where the tissue is."""
    spans = []
    for length, shown in zip(grid, _SCREEN_TILES, strict=True):
        first = round(places.uniform(0.2, 0.8) * max(0, length - shown))
        spans.append(range(first, min(length, first + shown)))
    return [(column, row) for row in spans[1] for column in spans[0]]


def _rates(label: str, seconds: dict[str, float], ways: list[str]) -> list[str]:
    rates = [seconds["tiles"] / seconds[name] for name in ways]
    return [label, *(f"{rate:.0f}" for rate in rates), f"{rates[0] / rates[1]:.2f}"]


def _deep_zoom(path: Path) -> _GetTile:
    from openslide import OpenSlide
    from openslide.deepzoom import DeepZoomGenerator

    from tools.viewer.pyramid import JPEG_QUALITY, TILE_PX

    generator = DeepZoomGenerator(OpenSlide(path), TILE_PX, overlap=0, limit_bounds=True)

    def get_tile(level: int, column: int, row: int) -> bytes:
        buffer = io.BytesIO()
        generator.get_tile(level, (column, row)).save(buffer, "JPEG", quality=JPEG_QUALITY)
        return buffer.getvalue()

    return get_tile


@contextmanager
def _our_server(path: Path) -> Iterator[_GetTile]:
    from tools.slides.slide import open_slide
    from tools.viewer.server import serve

    with tempfile.TemporaryDirectory() as scratch, open_slide(path) as slide:
        facts = {"path": str(path.resolve()), "bounds": slide.bounds, "mpp": slide.mpp}
        result = {"slide_id": "bench", "task": "bench", "class_names": {}, "status": "failed"}
        write_json(Path(scratch, "bench", RESULT_NAME), {"format": 1, **result, "slide": facts})
        with serve(scratch) as viewer:
            yield _client(f"{viewer.address}api/slides/0/bench/tiles/")


@contextmanager
def _plain_server(get_tile: _GetTile) -> Iterator[_GetTile]:
    """The same HTTP server, with one bare route and no checks."""
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    route = Route(
        "/{level:int}/{column:int}_{row:int}.jpg",
        lambda request: Response(get_tile(*request.path_params.values()), media_type="image/jpeg"),
    )
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=[route]), log_config=None))
    listener = socket.create_server(("127.0.0.1", 0))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    yield _client(f"http://127.0.0.1:{listener.getsockname()[1]}/")
    server.should_exit = True
    thread.join()


def _client(address: str) -> _GetTile:
    parts = urlsplit(address)
    connection, used = HTTPConnection(parts.netloc), time.monotonic()

    def get_tile(level: int, column: int, row: int) -> bytes:
        nonlocal used
        if time.monotonic() - used > 3:  # the server drops idle connections
            connection.close()
        connection.request("GET", f"{parts.path}{level}/{column}_{row}.jpg")
        response = connection.getresponse()
        body, used = response.read(), time.monotonic()
        if response.status != 200:
            raise RuntimeError(f"Tile {level}/{column}_{row} failed: {body!r}")
        return body

    return get_tile


if __name__ == "__main__":
    run_app(app)
