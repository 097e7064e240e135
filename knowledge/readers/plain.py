"""Plain text, wrapped or not. A form feed ends a page."""

import re
from pathlib import Path

from knowledge.readers.book import BULLET, Book
from knowledge.readers.hyphens import LineJoiner
from tools.files import read_text

_ITEM = re.compile(r"[-*•]\s+")
_UNWRAPPED_CHARS = 160


def read_plain(path: Path) -> Book:
    text = read_text(path)
    joiner = LineJoiner([text])
    pages = text.split("\f")
    book = Book(page_count=len(pages) if len(pages) > 1 else None)
    for number, page_text in enumerate(pages, 1):
        page = str(number) if book.page_count else None
        lines = [line.strip() for line in page_text.splitlines()]
        lines = [line for line in lines if not re.fullmatch(r"[-=]{3,}", line)]
        paragraph: list[str] = []
        for line, following in zip(lines, [*lines[1:], ""], strict=False):
            is_heading = _is_heading(line, following) and (
                not paragraph or paragraph[-1][-1] == "."
            )
            if not line or is_heading or _ITEM.match(line):
                book.add_text(joiner.join(paragraph), page)
                paragraph = []
            if is_heading:
                book.add_heading(1 if line.isupper() else 2, line.lstrip("# "))
            elif line:
                paragraph.append(BULLET + line[2:] if _ITEM.match(line) else line)
            if len(line) > _UNWRAPPED_CHARS:
                book.add_text(joiner.join(paragraph), page)
                paragraph = []
        book.add_text(joiner.join(paragraph), page)
    return book


def _is_heading(line: str, following: str) -> bool:
    return (
        re.fullmatch(r"[#\d. ]*[A-Z].*[^.,;:?!-]", line) is not None
        and len(line) <= 60
        and len(line.split()) <= 8
        and not following[:1].islower()
    )
