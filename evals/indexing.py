"""`python -m evals.indexing BOOK.pdf`: what indexing costs beyond extraction and embedding."""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.command import new_app, print_table, run_app

app = new_app("evals.indexing")

_CHUNK_CHARS = 900
_BATCH = 256


def repeat_pages(source: Path, pages: int, out: Path) -> None:
    import pypdfium2 as pdfium

    with pdfium.PdfDocument(source) as book, pdfium.PdfDocument.new() as long:
        long.import_pages(book, [index % len(book) for index in range(pages)])
        long.save(out)


def bare_chunks(path: Path) -> list[str]:
    """PDFium's plain text, cut every 900 characters."""
    import pypdfium2 as pdfium

    with pdfium.PdfDocument(path) as book:
        text = " ".join(page.get_textpage().get_text_bounded() for page in book)
    return [text[start : start + _CHUNK_CHARS] for start in range(0, len(text), _CHUNK_CHARS)]


@app.default
def main(book: Path, /, *, pages: int = 1000) -> None:
    """Time `Library.add` against bare extraction and embedding of the same pages.

    The two take turns, batch by batch, so that other load on the machine falls on both.

    Args:
        book: A PDF, whose pages are repeated to make up the number.
        pages: How many pages to index.
    """
    from knowledge.library import Library

    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "long.pdf"
        repeat_pages(book, pages, path)
        library = Library(Path(scratch) / "library")
        embedder = library.embedder
        began = time.process_time()
        chunks = bare_chunks(path)
        bare_s, embedded = time.process_time() - began, 0

        def keep_pace(done: int, total: int) -> None:
            nonlocal bare_s, embedded
            turn_began = time.process_time()
            while embedded < len(chunks) * done // total:
                embedder.embed(chunks[embedded : embedded + _BATCH])
                embedded += _BATCH
            bare_s += time.process_time() - turn_began

        _, record = library.add(path, keep_pace)
        keep_pace(1, 1)
        add_s = time.process_time() - began - bare_s
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print_table(
        ["pages", "passages", "bare chunks", "add CPU s", "bare CPU s", "ratio", "peak MB"],
        [
            [
                *map(str, (pages, record.passages, len(chunks))),
                *(f"{add_s:.0f}", f"{bare_s:.0f}", f"{add_s / bare_s:.2f}", f"{peak_mb:.0f}"),
            ]
        ],
    )


if __name__ == "__main__":
    run_app(app)
