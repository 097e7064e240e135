"""`python -m graphs.embed SLIDE... --out DIR`"""

from pathlib import Path

from graphs.embed import Embedded, embed
from tools.cohorts.runner import Running
from tools.command import new_app, run_app, stdout

app = new_app("graphs.embed")


@app.default
def main(
    slides: list[Path],
    /,
    *,
    out: Path,
    task: str | None = None,
    encoder: str | None = None,
    mpp: float | None = None,
    device: str | None = None,
    running: Running | None = None,
) -> int:
    """Write the features of every tissue tile. Finished slides are reused.

    Args:
        slides: Slide files, folders, or a table with the columns path and mpp.
        out: Folder for the features, with a subfolder for each scale.
        task: A task's name or TOML file, for its scales; with none, 5× and 10×.
        encoder: A preset, a model's name or a folder; keep by default.
        mpp: µm per pixel, for slides that record none or a wrong one.
        device: cpu, cuda or mps; the best present by default.
    """

    def show(done: Embedded) -> None:
        made = f"{done.tiles} tiles" + (", reused" if done.reused else "")
        stdout.print(f"{done.slide_id}: {f'Failed. {done.error}' if done.error else made}")

    results = embed(
        slides,
        out,
        task=task,
        encoder=encoder,
        mpp=mpp,
        device=device,
        running=running,
        on_result=show,
    )
    return int(any(each.error for each in results))


if __name__ == "__main__":
    run_app(app)
