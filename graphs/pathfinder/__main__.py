"""`python -m graphs.pathfinder SLIDE...`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agents.brief import read_brief
from agents.departures import departures
from graphs.pathfinder import Result, Settings, diagnose
from graphs.pathfinder.result import REPORT_NAME
from tools.cohorts.results import RESULTS_NAME
from tools.cohorts.runner import DEFAULT_TIMEOUT_S
from tools.command import new_app, run_app, stderr, stdout

app = new_app("graphs.pathfinder")


@app.default
def main(
    slides: list[Path],
    /,
    *,
    settings: Annotated[Settings | None, Parameter(name="*")] = None,
    out: Path = Path("runs"),
    mpp: float | None = None,
    langsmith: bool = False,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> int:
    """Diagnose whole-slide images, and write a report for each.

    Args:
        slides: Slide files, folders, or a table with the columns path and mpp.
        out: Folder for results.csv and a folder per slide.
        mpp: µm per pixel, for slides that record none or a wrong one.
        langsmith: Also send each trace, which holds no pixels, to LangSmith.
        timeout: Seconds with no progress after which a slide fails.
    """
    settings = settings or Settings()
    brief = read_brief(settings)
    task = brief.task
    stdout.print(f"Task: {task.name} ({'; '.join(task.class_names.values())})")
    if settings.agents == "paper" and brief.agents:
        stderr.print(*departures(brief.agents.encoder.name, brief.agents.resampled_cases), sep="\n")

    def show(result: Result) -> None:
        stdout.print(f"\n{result.slide_id}: {result.headline}")
        if result.reason:
            stdout.print(f"  {result.reason}")
        if result.trajectories:
            stdout.print(
                f"  Saw {result.examined_fraction:.1%} of the tissue closely, in "
                f"{result.tiles_encoded} tiles."
                + ("" if result.findings_reliable else " The findings are unreliable.")
            )
        if result.status != "failed":
            stdout.print(f"  Report: {out / result.slide_id / REPORT_NAME}")

    results = diagnose(
        slides, settings, out=out, mpp=mpp, langsmith=langsmith, timeout_s=timeout, on_result=show
    )
    if len(results) > 1:
        stdout.print(f"\nTable: {out / RESULTS_NAME}")
    return int(any(result.status == "failed" for result in results))


if __name__ == "__main__":
    run_app(app)
