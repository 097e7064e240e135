"""One text file per prompt, and their loader."""

from pathlib import Path
from string import Template


def load_prompt(name: str, /, **values: object) -> str:
    """The prompt with each `$key` filled in. A value is never read as a template."""
    text = (Path(__file__).parent / f"{name}.txt").read_text(encoding="utf-8")
    return Template(text).substitute(values).strip()
