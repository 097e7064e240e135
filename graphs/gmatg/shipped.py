"""`python -m graphs.gmatg.shipped`: remake the shipped descriptions from the starter notes."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from graphs.gmatg import Settings, describe
from knowledge.descriptions import sources_path
from knowledge.library import Library
from knowledge.tasks import SHIPPED, shipped_tasks
from tools.command import new_app, run_app, stdout
from tools.errors import InputError

app = new_app("graphs.gmatg.shipped")


@app.default
def remake(*, out: Path = SHIPPED) -> None:
    """Run the graph on each shipped task with an empty library.

    Args:
        out: The folder for each task's descriptions and sources.
    """
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        Library.create(Path(scratch))
        for task in shipped_tasks():
            made = Path(scratch) / f"{task}.json"
            for outcome in describe(None, Settings(task, Path(scratch)), out=made):
                if outcome.failure:
                    raise InputError(f"{outcome.name}: {outcome.failure}")
            for path in (sources_path(made), made):
                stdout.print(str(shutil.copyfile(path, out / path.name)))


if __name__ == "__main__":
    run_app(app)
