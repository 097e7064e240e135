"""Find the diseases that a text names, and tell which class, if any, each one is.

A name is a head noun ("carcinoma") with the words before it. It is a class when it has all the
words that set one of the class's names apart, and no others that could make it another entity.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from knowledge.organs import count_organs, leading_organ, organ_of_word
from knowledge.sentences import STOP_WORDS, stem, stems
from knowledge.tasks import Task, TaskClass, load_task, shipped_tasks
from tools.errors import UsageError


class NoClass(Enum):
    FAMILY = "the family of these diseases as a whole"
    OTHER = "another disease"


Subject = str | NoClass
"""A class id, or what else a name stands for."""

_ACRONYMS = {
    "RCC": "renal cell carcinoma",
    "SCC": "squamous cell carcinoma",
    "BCC": "basal cell carcinoma",
    "HCC": "hepatocellular carcinoma",
    "CRC": "colorectal carcinoma",
    "SCLC": "small cell lung carcinoma",
    "NSCLC": "non-small cell lung carcinoma",
}
_WORD = re.compile(r"[^\W_]+(?:['’]s)?")
_ENTITY = re.compile(
    r"(?!stroma|chroma|psammoma)\w{2,}omas?|cancers?|na?ev(us|i)|keratos[ie]s|leuka?emias?"
    r"|lentigo|maligna"
)
_LOOSE_HEAD = re.compile(r"tumou?rs?|neoplasms?|lesions?|(sub)?types?|variants?|mass(es)?")
_GENERIC = frozenset(stems("cell carcinoma cancer tumor neoplasm lesion type subtype variant mass"))
_HARMLESS = frozenset(
    stems(
        """sporadic hereditary nonhereditary familial inherited classic classical conventional usual
        typical common primary malignant benign invasive acquired compound junctional early small
        large high low grade well poorly moderately differentiated keratinizing nonkeratinizing
        mucinous lepidic acinar predominant eosinophilic many several few human true pure 1 2 i ii
        grossly histologically microscopically macroscopically histopathologically clinically
        epithelial melanocytic"""
    )
)
_NON_SMALL_CELL = frozenset(stems("non smallcell"))
VERB = re.compile(
    r"""\b(?:is|are|was|were|has|have|had|may|can|might|will|do|does|tends?|shows?|showed|consists?
    |contains?|comprises?|constitutes?|accounts?|represents?|arises?|originates?|grows?|occurs?
    |presents?|displays?|exhibits?|demonstrates?|lacks?|express(?:es)?|appears?|resembles?|affects?
    |develops?|includes?|invades?|harbou?rs?|carr(?:y|ies)|produces?|remains?|becomes?|means?
    |reveals?|metastasi[sz]es?|evolves?|falls|involves?|mimics?|infiltrates|lies?|fills?|surrounds?
    |covers?|extends?|forms(?!\ of)|(?<=s\ )form
    |features(?=\ (?:a|an|the)\b)|spreads|stains(?=\ for)|behaves?
    |predominates?|differs?|runs?|looks?)\b""",
    re.VERBOSE,
)
_BOUNDARY = re.compile(rf"{VERB.pattern}|\w+ly|called|termed|named|distinguish\w*", re.VERBOSE)
_DEGREE = re.compile(r"mildly|moderately|severely|poorly|minimally")
_TAIL = re.compile(r"[ -]in[ -]situ|,? \(?p?T\d[a-d]?\b(?: or higher)?\)?| of (?:the )?(\w+)", re.I)
_CONTRAST = re.compile(
    r"""(?:\b(?:than(?!\ \d)|unlike|from|versus|vs|compared|contrast
        |resembl\w+|mimic\w*|like|risk|into|not
    |similar|distinguish\w*|differential|except|concern|precursor|borders\ on|as\ in)\b)
    (?:[^,;:()]{0,40})$""",
    re.VERBOSE | re.IGNORECASE,
)
_LABEL = re.compile(r"([\w -]{3,40}?)(?::|\s?[-–—]\s)")


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    text: str
    subject: Subject
    is_contrast: bool = False
    """Whether the sentence only compares its subject with it."""


class Roster:
    """The classes to tell apart, with their organ if it is known."""

    def __init__(
        self, classes: Sequence[TaskClass], organ: str | None, mimics: Sequence[str] = ()
    ) -> None:
        self.classes = {entry.id: entry for entry in classes}
        self.organ = next(filter(None, map(organ_of_word, (organ or "").lower().split())), None)
        self._keys: list[tuple[frozenset[str], Subject]] = []
        self._acronyms: dict[str, str | None] = {}
        self._heads: set[str] = set()
        for entry in classes:
            for name in self.names(entry.id):
                self._learn(name, entry.id)
            if (
                len(entry.id) >= 3
                and entry.id != entry.name
                and not re.fullmatch(r"[IVX]+|\d+", entry.id)
            ):
                self._acronyms[entry.id.upper()] = entry.id
        for name in mimics:
            if not any(map(organ_of_word, name.split())):
                self._learn(name, NoClass.OTHER)

    @classmethod
    def of_task(cls, task: Task) -> "Roster":
        return cls(task.classes, task.organ, [mimic.name for mimic in task.mimics])

    def names(self, class_id: str) -> tuple[str, ...]:
        entry = self.classes[class_id]
        return (entry.name, *entry.synonyms)

    def keys(self, class_id: str) -> list[frozenset[str]]:
        return [key for key, subject in self._keys if subject == class_id]

    def find(self, label: str) -> str | None:
        """The class that a label names: an id, a name, a synonym or their initials."""
        for entry in self.classes.values():
            if entry.is_called(label):
                return entry.id
        return self._acronyms.get(label.strip().upper())

    def mentions(self, text: str, organ: str | None = None) -> list[Mention]:
        """The diseases named, in order. `organ` is the one that the text around is about."""
        words = list(_WORD.finditer(text))
        found: list[Mention] = []
        index = len(words) - 1
        while index >= 0:
            head = words[index]
            is_loose = _LOOSE_HEAD.fullmatch(head[0].lower()) is not None
            if is_loose or self._is_head(head[0]):
                first = _phrase_start(text, words, index)
                start, end = words[first].start(), _phrase_end(text, head.end())
                subject = self._resolve(text[start:end], organ)
                is_named = any(self._is_head(word[0]) for word in words[first : index + 1])
                # "Papillary tumors" names a class as a sentence's subject, and a pattern elsewhere.
                is_cell = subject is NoClass.FAMILY and text.startswith(" cell", end)
                if (is_named and not is_cell) or (subject in self.classes and start == 0):
                    is_contrast = _CONTRAST.search(text[max(0, start - 60) : start]) is not None
                    found.append(Mention(start, end, text[start:end], subject, is_contrast))
                    index = first
            index -= 1
        return _spread_contrast(text, found[::-1])

    def label(self, text: str, organ: str | None) -> Mention | None:
        """A class named with no head noun, as in the heading or list item "Clear cell: ..."."""
        match = _LABEL.match(text)
        if match and (subject := self._resolve(match[1], organ)) in self.classes:
            return Mention(0, match.end(1), match[1], subject)
        return None

    def without_names(self, text: str, only: str | None = None) -> str:
        """With "tumor" for each disease, so that a name's words are not taken for findings."""
        for mention in reversed(self.mentions(text)):
            if only in (None, mention.subject):
                text = f"{text[: mention.start]}tumor{text[mention.end :]}"
        return text

    def spelled_out(self, text: str) -> str:
        """With each class's acronym replaced by its name, or dropped where it is a gloss."""

        def spell(word: re.Match[str]) -> str:
            class_id = self._acronym(word[2])
            if class_id is None:
                return word[0]
            name = self.full_name(Mention(0, 0, word[2], class_id))
            return "" if word[1] else name + "s" * word[2].endswith("s")

        return re.sub(r"( \()?\b(\w+)\b(?(1)\))", spell, text)

    def full_name(self, mention: Mention) -> str:
        """What to call the class that it names: a subtype keeps the words that make it one."""
        names = self.names(str(mention.subject))
        words = [word for word in _WORD.findall(mention.text) if not self._acronym(word)]
        key = _key(" ".join(words))
        if key == _key(names[0]):
            return names[0]
        fitting = [name for name in names if " " in name and " or " not in name]
        name = next((name for name in fitting if _key(name) and _key(name) <= key), None)
        name = name or (names[0] if fitting and " or " not in names[0] else [*fitting, *names][0])
        known = _key(name) | set(stems(_expand(name)))
        kept = [word for word in words if not organ_of_word(word.lower())]
        extra = [word for word in kept if stem(word.lower()) in (key | {"type"}) - known]
        return " ".join([*(word.lower() for word in extra), name])

    def _learn(self, name: str, subject: Subject) -> None:
        words = _WORD.findall(name)
        if not words:
            return
        if len(words) == 1 and sum(map(str.isupper, name)) > 1 and isinstance(subject, str):
            self._acronyms[name.upper()] = subject
            return
        self._keys.append((_key(name) or frozenset(stems(_expand(name))), subject))
        if isinstance(subject, str):
            noun = _WORD.findall(re.split(r",|\b(?:of|in|with)\b", name)[0]) or words
            if not _LOOSE_HEAD.fullmatch(noun[-1].lower()) and noun[-1] not in _ACRONYMS:
                self._heads.add(stem(noun[-1].lower()))
            initials = "".join(word[0] for word in _WORD.findall(_expand(name))).upper()
            if len(initials) >= 4:
                is_taken = self._acronyms.get(initials, subject) != subject
                self._acronyms[initials] = None if is_taken else subject

    def _acronym(self, word: str) -> str | None:
        return self._acronyms.get(_singular(word).upper()) if word[1:] != word[1:].lower() else None

    def _is_head(self, word: str) -> bool:
        return bool(
            _ENTITY.fullmatch(word.lower())
            or stem(word.lower()) in self._heads
            or _singular(word) in _ACRONYMS
            or self._acronym(word)
        )

    def _resolve(self, phrase: str, organ: str | None) -> Subject:
        words = _WORD.findall(_expand(phrase))
        acronyms = {word: subject for word in words if (subject := self._acronym(word))}
        key = _key(" ".join(word for word in words if word not in acronyms))
        named_organs = set(filter(None, (organ_of_word(word.lower()) for word in words)))
        if self.organ and named_organs - {self.organ}:
            return NoClass.OTHER
        if key - _HARMLESS == _NON_SMALL_CELL:
            return NoClass.FAMILY
        whole = frozenset(stems(" ".join(words)))
        matches = [(own, subject) for own, subject in self._keys if own <= key or own == whole]
        matches = [(a, subject) for a, subject in matches if not any(a < b for b, _ in matches)]
        subjects: set[Subject] = {*acronyms.values(), *(subject for _, subject in matches)}
        rest = key.difference(_HARMLESS, *(own for own, _ in matches))
        if not subjects:
            is_family = not rest or rest <= self._heads
            return NoClass.FAMILY if is_family else NoClass.OTHER
        is_elsewhere = (
            self.organ and not (named_organs or acronyms) and organ not in (None, self.organ)
        )
        return NoClass.OTHER if len(subjects) > 1 or rest or is_elsewhere else subjects.pop()


def find_roster(name: str, task: str | None = None) -> tuple[Roster, str]:
    """A class's id and its siblings. A new disease joins the task of its organ, if there is one."""
    tasks = [load_task(each) for each in ([task] if task else shipped_tasks())]
    for roster in map(Roster.of_task, tasks):
        if class_id := roster.find(name):
            return roster, class_id
    name = " ".join(name.split())
    if not re.search(r"[^\W\d_]{3}", name) or len(name) > 200:
        raise UsageError(
            f"{name[:40]!r} is not a class; give an id, a synonym or a disease's name."
        )
    organ = tasks[0].organ if task else leading_organ(count_organs(name))
    for known in tasks:
        roster = Roster.of_task(known)
        named = [m.subject for m in roster.mentions(name) if m.text == name]
        if named and isinstance(named[0], str) and _key(name) in roster.keys(named[0]):
            return roster, named[0]
    siblings = [entry for known in tasks if known.organ == organ for entry in known.classes]
    return Roster([TaskClass(id=name, name=name), *siblings], organ), name


def _singular(acronym: str) -> str:
    return acronym.removesuffix("s")


def _expand(name: str) -> str:
    return _WORD.sub(lambda word: _ACRONYMS.get(_singular(word[0]).upper(), word[0]), name)


def _key(name: str) -> frozenset[str]:
    """The words that set a name apart."""
    words = [word for word in _WORD.findall(_expand(name).lower()) if not organ_of_word(word)]
    # A small carcinoma is not a small cell carcinoma.
    text = re.sub(r"\b(small|large) cell", r"\1cell", re.sub(r"['’]s\b", "", " ".join(words)))
    return frozenset(stems(text)) - _GENERIC


def _phrase_start(text: str, words: Sequence[re.Match[str]], head: int) -> int:
    first = head
    while first > 0 and head - first < 7:
        word = words[first - 1][0].lower()
        is_joined = text[words[first - 1].end() : words[first].start()] in (" ", "-", "\u2010")
        is_boundary = word in STOP_WORDS or (_BOUNDARY.fullmatch(word) and not _DEGREE.match(word))
        if not is_joined or is_boundary:
            break
        first -= 1
    return first


def _phrase_end(text: str, end: int) -> int:
    while (tail := _TAIL.match(text, end)) and (not tail[1] or organ_of_word(tail[1].lower())):
        end = tail.end()
    return end


def _spread_contrast(text: str, mentions: list[Mention]) -> list[Mention]:
    """In "than A, B or C", all three are only compared with."""
    for index in range(1, len(mentions)):
        last, this = mentions[index - 1], mentions[index]
        if last.is_contrast and re.fullmatch(r",? (and|or) | \(", text[last.end : this.start]):
            mentions[index] = replace(this, is_contrast=True)
    return mentions
