"""Read a passage as statements: each sentence, and the disease that it is about.

A sentence is about the disease that it names; failing that, the one that the paragraph has been
about, then the one in its heading, then the one in the book's title. In doubt it is about none.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from knowledge.names import VERB, Mention, NoClass, Roster, Subject
from knowledge.passages import Passage
from knowledge.readers.book import BULLET
from knowledge.sentences import CELL_BREAK, split_sentences
from knowledge.wording import (
    Number,
    is_definition,
    is_instruction,
    plain,
    points_back,
    pronoun_number,
    restricted,
    shortenings,
    stand_alone,
    subject_number,
)

_OF_OTHERS = re.compile(
    r"differential|mimic|distinguish|staging|\bversus\b|\bvs\b|\bnormal\b|\bsyndrome|\w{3}itis\b",
    re.I,
)
_VARIANT = re.compile(r", .*\b(?:type|variant)| (?:with|arising|associated)\b", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r";\s+|,?\s+(?:whereas|while)\s+|,\s+(?:and|but)\s+")
_CONNECTIVE = re.compile(
    r"(?:in|by) contrast|conversely|on the other hand|the (?:latter|former)", re.I
)


@dataclass(frozen=True)
class Statement:
    passage: Passage
    quote: str
    """The sentence or clause as the book has it."""
    text: str
    """The same, made to stand alone."""
    subjects: frozenset[Subject]
    column: str = ""
    """The name of its table column."""
    brief: str = ""
    """As `text`, with "the tumor" in place of a long name that was put in."""

    @property
    def forms(self) -> list[str]:
        """The ways to give it without rewording it, fullest first."""
        whole, *shorter = shortenings(plain(self.text))
        return [whole, *shortenings(plain(self.brief or self.text))[:1], *shorter]

    def is_only_about(self, class_id: str) -> bool:
        return self.subjects == {class_id}


def read_statements(passage: Passage, roster: Roster) -> list[Statement]:
    reader = _Reader(passage, roster)
    *earlier, opening = passage.before.split("\n")
    for line in earlier:
        list(reader.read_line(line))
    first, *others = passage.text.split("\n")
    list(reader.read_line(opening))
    statements = list(reader.read_line(first, continues=bool(opening.strip())))
    for line in others:
        statements += reader.read_line(line)
    return statements


class _Reader:
    def __init__(self, passage: Passage, roster: Roster) -> None:
        self._passage = passage
        self._roster = roster
        self._heading_topic = self._find_heading_topic()
        self._list_topic = self._topic = self._heading_topic
        self._rival: Number | None = None
        """The number of the last sentence's subject, if that was not the disease."""

    def read_line(self, line: str, *, continues: bool = False) -> Iterator[Statement]:
        if not line.strip():
            return
        column, _, words = line.rpartition(CELL_BREAK)
        is_item = words.startswith(BULLET)
        if not continues:
            self._topic = self._list_topic if is_item else self._heading_topic
            self._rival = None
        if column and (named := self._named_in_heading(column)):
            self._topic = named
        for sentence in split_sentences(words.removeprefix(BULLET)):
            if is_instruction(sentence):
                self._topic = None
                continue
            for clause in self._clauses(sentence):
                subjects, subject = self._follow(clause)
                text, brief = self._alone(clause, subject)
                yield Statement(self._passage, clause, text, subjects, column, brief)
                is_disease = points_back(clause) or is_definition(clause) or self._mentions(clause)
                self._rival = None if is_disease else subject_number(clause)
        if not is_item:
            self._list_topic = self._topic if words.rstrip().endswith(":") else self._heading_topic

    def _mentions(self, text: str) -> list[Mention]:
        return self._roster.mentions(text, self._passage.organ)

    def _clauses(self, sentence: str) -> list[str]:
        """A sentence that says one thing of one disease and another of the next is cut in two."""
        for cut in _CLAUSE_BREAK.finditer(sentence):
            left, right = sentence[: cut.start()], sentence[cut.end() :]
            first, second = self._leading(left), self._leading(right)
            is_list = re.search("and|but", cut[0]) and not (
                VERB.search(left) and VERB.search(right)
            )
            if second and not is_list:
                before = first or self._topic
                if before is None or before.subject != second.subject:
                    return [left, *self._clauses(right)]
        return [sentence]

    def _leading(self, clause: str) -> Mention | None:
        verb = VERB.search(clause)
        named = (m for m in self._mentions(clause) if not m.is_contrast)
        return next((m for m in named if m.start < (verb.start() if verb else 5)), None)

    def _follow(self, clause: str) -> tuple[frozenset[Subject], Mention | None]:
        """The clause's subjects, and the name for it if it has only one. Moves the topic on."""
        named = [m for m in self._mentions(clause) if not m.is_contrast]
        label = None if named and named[0].start == 0 else self._label(clause)
        named = [label, *named] if label else named
        leading = label or self._leading(clause)
        specific = [m for m in named if m.subject is not NoClass.FAMILY]
        topic = self._topic
        if topic and topic is self._heading_topic and is_definition(clause):
            subjects = [topic]
        elif points_back(clause) and not (leading and leading in specific):
            subjects = [topic, *specific] if topic else []
        elif not named:
            self._topic = topic = None if _CONNECTIVE.match(clause) else topic
            subjects = [topic] if topic else []
        elif leading and leading.subject is NoClass.FAMILY:
            # "Most lung cancers are adenocarcinomas" turns to one; "... include A and B" does not.
            turns = len(specific) == 1 and re.search(
                r"\b(is|are) (an? )?$", clause[: specific[0].start]
            )
            subjects = specific if turns else [leading, *specific]
            self._topic = subjects[0] if turns or not specific else None
        elif leading:
            subjects = specific
            verb = VERB.search(clause)
            rivals = [m for m in specific if m.subject != leading.subject]
            is_clear = not rivals or label or (verb and rivals[0].start > verb.start())
            looks_back = topic and any(m.subject == topic.subject for m in rivals)
            self._topic = leading if is_clear and not looks_back else None
        elif topic and topic.subject is not NoClass.FAMILY:
            subjects = [topic, *(specific or named)]
            self._topic = topic if all(m.subject == topic.subject for m in subjects) else None
        else:
            subjects = specific or named
            self._topic = subjects[0] if len(subjects) == 1 else None
        distinct = frozenset(m.subject for m in subjects)
        return distinct, subjects[0] if len(distinct) == 1 else None

    def _label(self, clause: str) -> Mention | None:
        if label := self._roster.label(clause, self._passage.organ):
            return label
        head, colon, _ = clause.partition(":")
        if colon and len(head.split()) <= 8 and _OF_OTHERS.search(head):
            return Mention(0, len(head), head, NoClass.OTHER)
        return None

    def _find_heading_topic(self) -> Mention | None:
        title = re.sub(r"\.\w+$", "", self._passage.title.rpartition("/")[2])
        if title != self._passage.title:  # A file's name stands in for the title.
            title = re.sub(r"[-_]+", " ", title)
        for heading in (*self._passage.section[::-1], title):
            if _OF_OTHERS.search(heading) and not self._mentions(heading):
                return None
            if named := self._named_in_heading(heading):
                return named
        return None

    def _named_in_heading(self, heading: str) -> Mention | None:
        heading = re.sub(r"^(chapter )?[\d. ]+", "", heading, flags=re.IGNORECASE)
        named = self._mentions(heading)
        whole = self._roster.label(heading + ":", self._passage.organ)
        if whole and (whole.end == len(heading) or not named):
            return whole
        specific = [m for m in named if m.subject is not NoClass.FAMILY] or named
        if len({m.subject for m in specific}) > 1 or any(m.is_contrast for m in specific):
            return replace(specific[0], subject=NoClass.FAMILY)
        if len(specific) == 1 and _VARIANT.match(heading, specific[0].end):
            return replace(specific[0], subject=NoClass.OTHER)
        return specific[0] if specific else None

    def _alone(self, clause: str, subject: Mention | None) -> tuple[str, str]:
        """The clause made to stand alone, in full and in brief."""
        if subject is None or isinstance(subject.subject, NoClass):
            return clause, ""
        spelled = self._roster.spelled_out(clause)
        if self._rival and self._rival == pronoun_number(clause):
            return spelled, ""  # In "The cytoplasm is clear. It holds lipid", it is the cytoplasm.
        name = self._roster.full_name(subject)
        text = stand_alone(spelled, name)
        if name in self._roster.names(subject.subject):
            return text, stand_alone(spelled, "the tumor") if pronoun_number(clause) else ""
        is_implied = subject is self._heading_topic and not self._mentions(text)
        return restricted(text, name) if is_implied else text, ""
