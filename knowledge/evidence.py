"""What the books say on each class: the user's library first, else the starter notes."""

import hashlib
import threading
from functools import cache

from knowledge.aspects import ASPECTS, MICROSCOPIC, SEARCH_TERMS, Aspect, find_aspect
from knowledge.library import Library
from knowledge.names import Roster
from knowledge.passages import Passage
from knowledge.starter import NOTES
from knowledge.statements import Statement, read_statements
from knowledge.wording import dangles, plain
from tools.files import cache_folder, sha256_of

MIN_STATEMENTS = 3
"""A library covers a class with this many descriptive sentences, one of them microscopic."""
_CANDIDATES = 100
_PASSAGES_PER_ASPECT = 12


class Evidence:
    """Searches for one roster of classes. Threads may share it."""

    def __init__(self, roster: Roster, library: Library | None) -> None:
        self.roster = roster
        self._library = library if library and library.books else None
        self._statements: dict[str, list[Statement]] = {}
        self._hits: dict[tuple[Library, str, str], list[Passage]] = {}
        self._shelves: dict[str, Library] = {}
        self._lock = threading.RLock()

    def search(self, class_id: str, query: str, limit: int) -> list[Passage]:
        """The best passages among those that say something about the class."""
        return self._search(self.shelf(class_id), class_id, query)[:limit]

    def shelf(self, class_id: str) -> Library:
        with self._lock:
            if class_id not in self._shelves:
                self._shelves[class_id] = self._choose_shelf(class_id)
            return self._shelves[class_id]

    def uses_starter_notes(self, class_id: str) -> bool:
        return self.shelf(class_id) is not self._library

    def statements(self, passage: Passage) -> list[Statement]:
        with self._lock:
            if passage.id not in self._statements:
                self._statements[passage.id] = read_statements(passage, self.roster)
            return self._statements[passage.id]

    def about(self, class_id: str) -> list[Statement]:
        """The statements on a class that searches for all the aspects find."""
        return self._about(self.shelf(class_id), class_id)

    def found(self, class_id: str) -> list[Passage]:
        """Every passage that a search on the class's shelf has found, the class's own first."""
        shelf = self.shelf(class_id)
        with self._lock:
            keys = sorted(
                (key for key in self._hits if key[0] is shelf), key=lambda k: k[1] != class_id
            )
            return list({p.id: p for key in keys for p in self._hits[key]}.values())

    def aspect(self, statement: Statement, text: str | None = None) -> Aspect | None:
        """The aspect of a statement, or of a sentence that rests on it."""
        headings = [*statement.passage.section, *filter(None, [statement.column])]
        return find_aspect(self.roster.without_names(text or statement.text), headings)

    def _choose_shelf(self, class_id: str) -> Library:
        if self._library is None:
            return starter_library()
        if self._covers(self._library, class_id) or not self._covers(starter_library(), class_id):
            return self._library
        return starter_library()

    def _covers(self, library: Library, class_id: str) -> bool:
        aspects = [
            aspect
            for statement in self._about(library, class_id)
            if statement.is_only_about(class_id)
            and not dangles(plain(statement.text))
            and (aspect := self.aspect(statement))
        ]
        return len(aspects) >= MIN_STATEMENTS and any(each in MICROSCOPIC for each in aspects)

    def _about(self, library: Library, class_id: str) -> list[Statement]:
        passages = {
            passage.id: passage
            for aspect in ASPECTS
            for passage in self._search(library, class_id, SEARCH_TERMS[aspect])[
                :_PASSAGES_PER_ASPECT
            ]
        }
        return [s for p in passages.values() for s in self.statements(p) if class_id in s.subjects]

    def _search(self, library: Library, class_id: str, query: str) -> list[Passage]:
        key = (library, class_id, query)
        with self._lock:
            if key not in self._hits:
                name, *synonyms = self.roster.names(class_id)
                self._hits[key] = [
                    passage
                    for passage in library.search(f"{name}: {query}", _CANDIDATES, synonyms)
                    if any(class_id in each.subjects for each in self.statements(passage))
                ]
            return self._hits[key]


@cache
def starter_library() -> Library:
    """The starter notes, indexed once in the cache folder."""
    notes = sorted(NOTES.glob("*.md"))
    digest = hashlib.sha256("".join(map(sha256_of, notes)).encode()).hexdigest()[:16]
    library = Library(cache_folder() / "starter-notes" / digest)
    if len(library.books) < len(notes):
        for note in notes:
            library.add(note)
    return library
