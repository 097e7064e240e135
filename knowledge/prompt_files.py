"""Other tools' prompt files: ViLa-MIL's CSV and CONCH's JSON."""

import csv
import io
import re
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from knowledge.aspects import Power
from knowledge.names import Roster
from knowledge.sentences import tidy
from tools.errors import InputError
from tools.files import read_text

_TITLE_WORDS = 10
"""Shorter rows that name no class are a header or a title."""
_POWER = re.compile(r"\b(low|high)[ -](?:resolution|power|magnification)", re.IGNORECASE)


class _ConchPrompts(BaseModel):
    classnames: dict[str, list[str]]
    templates: list[str]


def read_conch(fields: object) -> dict[str, list[str]] | None:
    """Every class name in every template; None if this is another kind of file."""
    if not isinstance(fields, dict):
        return None
    sets = {"0": fields} if "classnames" in fields else fields
    if not any(isinstance(value, dict) and "classnames" in value for value in sets.values()):
        return None
    lists: dict[str, list[str]] = {}
    for prompts in TypeAdapter(dict[str, _ConchPrompts]).validate_python(sets).values():
        for label, names in prompts.classnames.items():
            lists.setdefault(label, []).extend(
                template.replace("CLASSNAME", name)
                for name in names
                for template in prompts.templates
            )
    return lists


def read_vila_mil(path: Path, roster: Roster) -> list[tuple[str, str, Power]]:
    """Each row's class, text and power: all the low-power rows, then all the high-power rows.

    The file has no labels, so a row's class is the one that it names. Going by position would
    swap classes silently whenever a task lists them in another order.
    """
    rows = []
    for line, text in _rows(path):
        named = (m.subject for m in roster.mentions(text) if not m.is_contrast)
        class_id = next((each for each in named if isinstance(each, str)), None)
        if class_id:
            rows.append((class_id, text))
        elif rows or len(text.split()) >= _TITLE_WORDS:
            raise InputError(
                f"Line {line} of {path} names none of {', '.join(roster.classes)}; name its "
                "class in it, or choose the --task that it describes."
            )
    labels = [class_id for class_id, _ in rows]
    half = len(rows) // 2
    prompts: list[tuple[str, str, Power]] = []
    for index, (class_id, text) in enumerate(rows):
        power: Power = "any"
        if stated := _POWER.search(text):
            power = "low" if stated[1].lower() == "low" else "high"
        elif labels[:half] == labels[half:]:
            power = "low" if index < half else "high"
        prompts.append((class_id, text, power))
    return prompts


def _rows(path: Path) -> list[tuple[int, str]]:
    """There is one column, so an unquoted comma with a space after it is part of the sentence."""
    reader = csv.reader(io.StringIO(read_text(path)))
    rows = []
    try:
        for cells in reader:
            if path.suffix.lower() != ".txt" and any(cell[:1].strip() for cell in cells[1:]):
                raise InputError(
                    f"Line {reader.line_num} of {path} has a second column; keep only the prompts."
                )
            if text := tidy(",".join(cells)).strip(',;" '):
                rows.append((reader.line_num, text))
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV ({error}); check its quotes.") from None
    return rows
