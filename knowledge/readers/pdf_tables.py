"""Tables in a PDF: lines whose words keep to the columns of the first."""

from collections.abc import Sequence
from itertools import pairwise

from knowledge.readers.pdf_layout import Line, Span

Row = list[list[str]]
"""Cells, each as its lines."""

_LINE_STEP_EM = 1.45
"""Lines of one cell are closer together than this."""
_ROW_STEP_EM = 4


def table_length(lines: Sequence[Line], start: int) -> int:
    """How many lines from `start` make a table; 0 if they do not."""
    head = lines[start]
    if len(head) < 2 or len(head[0].text) < 3:  # A bullet or a number is not a cell.
        return 0
    end, rows = start + 1, 1
    while end < len(lines):
        line = lines[end]
        is_prose = len(line) < 3 and any(_overlaps(span, head) > 1 for span in line)
        is_in_table = len(line) > 1 or line[0].left > head[0].right
        limit = _ROW_STEP_EM if is_in_table else _LINE_STEP_EM
        if is_prose or _step_em(lines[end - 1], line) > limit:
            break
        rows += len(line) > 1
        end += 1
    wide_gaps = any(b.left - a.right > 1.5 * a.size for a, b in pairwise(head))
    return end - start if rows > (1 if wide_gaps else 2) else 0


def table_rows(lines: Sequence[Line]) -> list[Row]:
    groups = [[_cells(lines[0], lines[0])]]
    for above, line in pairwise(lines):
        if _step_em(above, line) > _LINE_STEP_EM:
            groups.append([])
        groups[-1].append(_cells(line, lines[0]))
    rows: list[Row] = []
    for group in groups:
        # A row's name may stand at its top, middle or foot, so space tells rows apart first.
        is_one_row = sum(map(_is_named, group)) == 1 and sum(map(_is_full, group)) <= 1
        for cells in [_merged(group)] if is_one_row else group:
            if not rows or _is_named(cells):
                rows.append(cells)
            elif _is_full(cells):
                rows.append([cells[0] or rows[-1][0], *cells[1:]])
            else:
                rows[-1] = _merged([rows[-1], cells])
    return rows


def _cells(line: Line, head: Line) -> Row:
    cells: Row = [[] for _ in head]
    for span in line:
        overlap = [min(span.right, cell.right) - max(span.left, cell.left) for cell in head]
        cells[overlap.index(max(overlap))].append(span.text)
    return cells


def _merged(lines: Sequence[Row]) -> Row:
    return [[text for cell in column for text in cell] for column in zip(*lines, strict=True)]


def _is_named(cells: Row) -> bool:
    return bool(cells[0]) and not cells[0][0][0].islower()


def _is_full(cells: Row) -> bool:
    """Whether it has a fresh value in each of several columns, which no wrapped line has."""
    return len(cells) > 3 and all(cell and not cell[0][0].islower() for cell in cells[1:])


def _step_em(above: Line, line: Line) -> float:
    return (line[0].y - above[0].y) / line[0].size


def _overlaps(span: Span, head: Line) -> int:
    return sum(span.left < cell.right and cell.left < span.right for cell in head)
