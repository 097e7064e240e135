"""The starter notes: a model-written page of morphology for each shipped class and organ."""

import re
from functools import cache
from pathlib import Path

from tools.files import read_text

NOTES = Path(__file__).parent / "notes"


@cache
def note_citation(note: str, finding: str) -> tuple[str, str] | None:
    """The title and section of the starter note that holds a finding, if it does."""
    for path in NOTES.glob("*.md"):
        if path.stem == note:
            text = read_text(path)
            before, found, _ = text.partition(finding)
            headings = re.findall(r"^#+ (.+)$", before, re.MULTILINE)
            if found and headings:
                return text.split('"')[1], headings[-1]
    return None
