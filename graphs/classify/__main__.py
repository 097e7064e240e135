"""`python -m graphs.classify (SLIDE... | --features DIR) (--task T | --model DIR)`"""

from pathlib import Path

from graphs.classify import Classification, ClassifySettings, classify
from tools.cohorts.results import RESULTS_NAME
from tools.cohorts.runner import DEFAULT_TIMEOUT_S
from tools.command import new_app, run_app, stdout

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
    timeout: float = DEFAULT_TIMEOUT_S,
) -> int:
    """Classify slides from all their tiles, zero-shot or with a trained model.

    Args:
        slides: Slide files, folders, or a table with the columns path and mpp.
        features: A folder of features in place of slides; repeat it for a folder per scale.
        out: Folder for results.csv and a folder per slide.
        mpp: µm per pixel, for slides that record none or a wrong one.
        timeout: Seconds with no progress after which a slide fails.
    """

    def show(result: Classification) -> None:
        plain_call = result.diagnosis and not result.trained_on_patient
        stdout.print(f"{result.slide_id}: {result.headline}. {'' if plain_call else result.reason}")

    results = classify(
        settings or ClassifySettings(),
        slides=slides or (),
        features=features or (),
        out=out,
        mpp=mpp,
        timeout_s=timeout,
        say=stdout.print,
        on_result=show,
    )
    stdout.print(f"\nTable: {out / RESULTS_NAME}")
    return int(any(result.status == "failed" for result in results))


if __name__ == "__main__":
    run_app(app)
