"""Every command in the docs parses, the long measurements too, and every link leads somewhere."""

import re

import pytest

from knowledge.tasks import load_task
from tests.docs.pages import PAGES, ROOT, app_of, blocks, commands
from tools.cohorts.inputs import find_slides

COMMANDS = [words for page in PAGES for _, block in blocks(page) for words in commands(block)]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: " ".join(words)[:60])
def test_each_command_is_understood(words):
    command, _, _ = app_of(words[0]).parse_args(words[1:], exit_on_error=False, print_error=False)
    assert command.__module__.split(".")[0] in ("graphs", "tools", "evals", "knowledge")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_example_task_and_table(tmp_path):
    (tmp_path / "task.toml").write_text(dict(blocks("docs/diagnosing.md"))["toml"])
    assert load_task(tmp_path / "task.toml").class_ids == ("benign", "cancer")
    (tmp_path / "slides.csv").write_text(dict(blocks("docs/cohorts.md"))["csv"])
    assert [slide.mpp for slide in find_slides(tmp_path / "slides.csv")] == [None, 0.25]
