"""Rejoin words that were broken at a line's end, going by how the book spells them elsewhere."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_BROKEN = re.compile(r"[^\W\d_]+-\s*\n\s*[^\W\d_]+")
_COMPOUND_STARTS = frozenset(["well", "ill", "non", "high", "low", "thick", "thin", "sun"])
_COMPOUND_ENDS = frozenset(["like", "rich", "shaped", "grade", "type", "cell", "walled", "based"])


class LineJoiner:
    def __init__(self, texts: Iterable[str]) -> None:
        self._counts: Counter[str] = Counter()
        for text in texts:
            self._counts.update(_WORD.findall(_BROKEN.sub(" ", text.lower())))

    def join(self, lines: Sequence[str]) -> str:
        return "".join(self.pieces(lines))

    def pieces(self, lines: Sequence[str]) -> list[str]:
        """Each line as it stands in the joined text."""
        pairs = zip(lines, [*lines[1:], ""], strict=False)
        return [self._ending(line, following) for line, following in pairs]

    def _ending(self, line: str, following: str) -> str:
        if not re.search(r"\w[-\u00ad]$", line[-2:]) or not following:
            return line + " "
        left, right = re.search(r"[^\W\d_]+$", line[-40:-1]), re.match(r"[^\W\d_]+", following)
        if not left or not right:
            return line
        start, end = left[0].lower(), right[0].lower()
        closed, hyphenated = self._counts[start + end], self._counts[f"{start}-{end}"]
        if closed or hyphenated:
            return line if hyphenated > closed else line[:-1]
        if end in ("and", "or"):  # as in "well- and poorly"
            return line + " "
        is_compound = start in _COMPOUND_STARTS or end in _COMPOUND_ENDS
        return line if is_compound or left[0][-1].isupper() != right[0][0].isupper() else line[:-1]
