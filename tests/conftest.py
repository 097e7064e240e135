"""Real models and slides, loaded once, and a way to run a command in this process."""

from pathlib import Path

import pytest
from hypothesis import settings

from tools.command import run_app
from tools.files import cache_folder
from tools.slides.sample import fetch_sample

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def siglip():
    from tools.models.encoder import load_encoder

    return load_encoder("siglip", "cpu")


@pytest.fixture(scope="session")
def resnet18():
    from tools.models.encoder import load_encoder

    return load_encoder("resnet18", "cpu")


@pytest.fixture(scope="session")
def sample_slide():
    return fetch_sample(cache_folder() / "samples")


@pytest.fixture(scope="session")
def shared_data():
    """Public slides and texts that may not be redistributed, where the checkout has them."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def run_command(capfd, monkeypatch):
    """`run_command(app, *arguments)` gives the exit code, stdout and stderr."""

    def run(app, *arguments):
        capfd.readouterr()
        monkeypatch.setattr("sys.argv", ["command", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            run_app(app)
        return stopped.value.code or 0, *capfd.readouterr()

    return run
