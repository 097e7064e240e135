"""Read a PDF, Markdown, HTML or text file into paragraphs that know their section and page."""

from collections.abc import Iterable
from pathlib import Path

from knowledge.readers.book import Book
from knowledge.readers.markup import read_html, read_markdown
from knowledge.readers.pdf import read_pdf
from knowledge.readers.plain import read_plain
from tools.errors import InputError

MAX_TEXT_BYTES, MAX_PDF_BYTES = 50_000_000, 2_000_000_000
_READERS = {
    ".pdf": read_pdf,
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".html": read_html,
    ".htm": read_html,
    ".xhtml": read_html,
    ".txt": read_plain,
}


def find_books(paths: Iterable[Path]) -> list[Path]:
    """The files given, and the readable files anywhere under the folders given."""
    books: list[Path] = []
    for path in paths:
        if not path.is_dir():
            books.append(path)
            continue
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in _READERS
            and file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        if not found:
            raise InputError(f"{path} holds no PDF, Markdown, HTML or text file; check the folder.")
        books += found
    return books


def read_book(path: Path) -> Book:
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path} is not PDF, Markdown, HTML or text; save it as one of those.")
    max_bytes = MAX_PDF_BYTES if reader is read_pdf else MAX_TEXT_BYTES
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is over {max_bytes // 10**6:,} MB; split it into parts.")
    book = reader(path)
    if not book.blocks and book.scanned_pages:
        raise InputError(
            f"{path} has no text, only {len(book.scanned_pages)} scanned page(s); run OCR on it "
            "(for example `ocrmypdf in.pdf out.pdf`) and add the result."
        )
    if not book.blocks:
        raise InputError(f"{path} has no text; check that it is the right file.")
    return book
