"""`python -m graphs.classify (SLIDE... | --features DIR) (--task T | --model DIR)`"""

from pathlib import Path

from graphs.classify import ClassifySettings, classify_each
from tools.cohorts.inputs import find_slides
from tools.cohorts.results import RESULTS_NAME
from tools.cohorts.runner import Running
from tools.command import new_app, run_app, stdout
from tools.reports.cohort import PAGE_NAME

app = new_app("graphs.classify")


@app.default
def main(
    slides: list[Path] | None = None,
    /,
    *,
    features: list[Path] | None = None,
    settings: ClassifySettings | None = None,
    out: Path = Path("runs"),
    mpp: float | None = None,
    running: Running | None = None,
) -> int:
    """Classify slides from all their tiles, zero-shot or with a trained model.

    Args:
        slides: Slide files, folders, or a table with the columns path and mpp.
        features: A folder of features in place of slides; repeat it for a folder per scale.
        out: Folder for results.csv and a folder per slide.
        mpp: µm per pixel, for slides that record none or a wrong one.
    """
    sources, code = find_slides(slides, mpp) if slides else [], 0
    settings = settings or ClassifySettings()
    for result in classify_each(settings, sources, features or (), out, running, stdout.print):
        plain_call = result.diagnosis and not result.trained_on_patient
        stdout.print(f"{result.slide_id}: {result.headline}. {'' if plain_call else result.reason}")
        code |= result.status == "failed"
    stdout.print(f"\nTable: {out / RESULTS_NAME}\nPage: {out / PAGE_NAME}")
    return code


if __name__ == "__main__":
    run_app(app)
