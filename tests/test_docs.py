"""The docs' examples run, and their commands and links exist."""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

from knowledge.tasks import load_task
from tools.cohorts.inputs import find_slides

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands():
    for page in PAGES:
        for block in blocks(page, "sh"):
            for line in block.replace("\\\n", " ").splitlines():
                if found := re.search(r"python -m ((?:graphs|tools|evals|knowledge)\S*.*)", line):
                    yield pytest.param(shlex.split(found[1], comments=True), id=found[1][:60])


@pytest.mark.parametrize("words", list(commands()))
def test_each_command_is_understood(words):
    module = importlib.import_module(words[0])
    if hasattr(module, "__path__"):
        module = importlib.import_module(f"{words[0]}.__main__")
    command, _, _ = module.app.parse_args(words[1:], exit_on_error=False, print_error=False)
    assert command.__module__.split(".")[0] in ("graphs", "tools", "evals", "knowledge")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("index", range(3))
def test_the_python_examples(index, tmp_path, sample_slide, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample_slide, "slide.svs")
    exec(blocks("docs/python.md", "python")[index], {})
    assert ("Indeterminate", "(224, 224, 3)", "indeterminate")[index] in capsys.readouterr().out


def test_the_example_task_and_table(tmp_path):
    (tmp_path / "task.toml").write_text(blocks("docs/diagnosing.md", "toml")[0])
    assert load_task(tmp_path / "task.toml").class_ids == ("benign", "cancer")
    (tmp_path / "slides.csv").write_text(blocks("docs/cohorts.md", "csv")[0])
    assert [slide.mpp for slide in find_slides(tmp_path / "slides.csv")] == [None, 0.25]
