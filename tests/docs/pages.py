"""The docs' pages, and the examples on them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands(block):
    """The words after `python -m`, for each command of ours."""
    found = re.findall(
        r"python -m ((?:graphs|tools|evals|knowledge).*)", block.replace("\\\n", " ")
    )
    return [shlex.split(line, comments=True) for line in found]


def app_of(module):
    from importlib import import_module

    is_package = hasattr(import_module(module), "__path__")
    return import_module(f"{module}.__main__" if is_package else module).app
