"""Class descriptions: the paper's JSON, and the file of sources beside it."""

import json
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from knowledge.starter import note_citation
from knowledge.tasks import SHIPPED, Lookalike, Task, TaskClass, Text, load_task, shipped_tasks
from tools.errors import InputError, first_problem
from tools.files import check_format, read_text

FORMAT = 1

Aspect = Literal["general", "architecture", "cytology", "spatial", "molecular", "clinical"]
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)
Power = Literal["low", "high", "any"]


class Sentence(BaseModel):
    """One statement about a class, with where it comes from."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    class_id: str = Field(validation_alias="class", serialization_alias="class")
    text: str
    aspect: Aspect = "general"
    source: str
    page: str | None = None
    """The page number as printed."""
    section: str | None = None
    quote: str | None = None
    visible: bool = True
    """Whether it can be seen on H&E."""
    power: Power = "any"
    shared: bool = False
    """Whether another class of the task has this feature too."""
    model_written: bool = False
    """Whether the source is a starter note."""

    @property
    def citation(self) -> str:
        place = f"p. {self.page}" if self.page else self.section
        return f"{self.source}, {place}" if place else self.source


def load_descriptions(task: Task, path: Path | None = None) -> dict[str, list[Sentence]]:
    """Each class's sentences, in the task's order: a user's file, or else those that ship."""
    if path is None:
        return {entry.id: _default_sentences(task, entry) for entry in task.classes}
    found: dict[str, list[Sentence]] = {entry.id: [] for entry in task.classes}
    for sentence in read_sentences(path):
        if entry := task.find_class(sentence.class_id):
            found[entry.id].append(sentence.model_copy(update={"class_id": entry.id}))
    if missing := [class_id for class_id, sentences in found.items() if not sentences]:
        raise InputError(
            f"{path} has no sentences for {', '.join(missing)}; add them, or choose the --task "
            f"that it describes."
        )
    return found


def lookalike_sentences(task: Task, lookalike: Lookalike) -> list[Sentence]:
    """The findings of a normal tissue or mimic; its name alone if the task gives none."""
    sentences = []
    for text in lookalike.findings or (_naming(lookalike.name),):
        cited = note_citation(lookalike.note, text) if lookalike.note else None
        source, section = cited or (_task_source(task), None)
        sentences.append(
            Sentence(
                class_id=lookalike.name,
                text=text,
                source=source,
                section=section,
                quote=text if cited else None,
                model_written=cited is not None,
            )
        )
    return sentences


def sources_path(path: Path) -> Path:
    return path.with_suffix(".sources.json")


def read_sentences(path: Path) -> list[Sentence]:
    """A file's sentences under its own class labels. Those with no source cite the file."""
    try:
        lists = TypeAdapter(dict[str, list[Text]]).validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(
            f"{path} is not a list of descriptions ({first_problem(error)}); write it as "
            f'{{"CLASS": ["sentence", ...]}}.'
        ) from None
    cited = {(each.class_id, each.text): each for each in _read_sources(sources_path(path))}
    return [
        cited.get((label, text)) or Sentence(class_id=label, text=text, source=path.name)
        for label, texts in lists.items()
        for text in texts
    ]


def _read_sources(path: Path) -> list[Sentence]:
    if not path.exists():
        return []
    fields = json.loads(read_text(path))
    check_format(path, fields.get("format"), FORMAT)
    return TypeAdapter(list[Sentence]).validate_python(fields["sentences"])


def _default_sentences(task: Task, entry: TaskClass) -> list[Sentence]:
    for name in shipped_tasks():
        shipped = load_task(name)
        same = shipped.find_class(entry.name)
        if same and same.name == entry.name and shipped.organ == task.organ:
            return [
                sentence.model_copy(update={"class_id": entry.id})
                for sentence in read_sentences(SHIPPED / f"{name}.json")
                if sentence.class_id == same.id
            ]
    return [
        Sentence(class_id=entry.id, text=_naming(name), source=_task_source(task))
        for name in (entry.name, *entry.synonyms)
    ]


def _naming(name: str) -> str:
    return f"An H&E image of {name}."


def _task_source(task: Task) -> str:
    return f"Task file: {task.name}"
