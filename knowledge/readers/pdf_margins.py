"""Running heads and feet: take them off each page, and read the printed page number in them."""

import re
from collections import Counter
from collections.abc import Sequence

from knowledge.readers.pdf_layout import Line, Span, group_lines

_NUMERAL = re.compile(r"(?:page )?[-– ]*(?:\d{1,5}|[ivxl]{1,7})[-– ]*(?: of \d+)?", re.IGNORECASE)


def split_margins(pages: Sequence[Sequence[Span]]) -> tuple[list[list[Span]], list[list[Span]]]:
    """Each page's body, and its running heads and feet."""
    edges = [_edge_lines(group_lines(spans)) for spans in pages]
    seen = Counter(key for lines in edges for key in {_key(s) for line in lines for s in line})
    enough = 2 if len(pages) <= 5 else 3
    bodies, margins = [], []
    for spans, lines in zip(pages, edges, strict=True):
        running = [
            span
            for line in lines
            if any(_NUMERAL.fullmatch(s.text) or seen[_key(s)] >= enough for s in line)
            for span in line
        ]
        bodies.append([span for span in spans if span not in running])
        margins.append(running)
    return bodies, margins


def printed_pages(labels: Sequence[str], margins: Sequence[Sequence[Span]]) -> list[str]:
    """The file's own page labels; if they only count pages, the numbers seen in the margins."""
    if any(label not in ("", str(index)) for index, label in enumerate(labels, 1)):
        return [label or str(index) for index, label in enumerate(labels, 1)]
    offsets = [
        {int(n) - index for span in spans for n in re.findall(r"\b\d{1,5}\b", span.text)}
        for index, spans in enumerate(margins)
    ]
    # A page number is one that counts up with a page near it; a year or a volume does not.
    found: dict[int, int] = {}
    for index, own in enumerate(offsets):
        near = [*offsets[max(0, index - 2) : index], *offsets[index + 1 : index + 3]]
        votes = Counter(offset for others in near for offset in own & others)
        if votes:
            found[index] = votes.most_common(1)[0][0]
    offset = next(iter(found.values()), 1)
    pages = []
    for index in range(len(labels)):
        offset = found.get(index, offset)
        pages.append(str(index + offset) if index + offset > 0 else f"{index + 1} of the file")
    return pages


def _edge_lines(lines: list[Line]) -> list[Line]:
    """Up to two lines at the top and the bottom, where a gap sets them off from the rest."""
    edges: list[Line] = []
    for ordered in (lines, lines[::-1]):
        for count in (1, 2):
            if len(ordered) > count:
                outer, inner = ordered[count - 1][0], ordered[count][0]
                # A heading is set larger than what follows; a running head is not.
                is_heading = ordered is lines and outer.size > 1.15 * inner.size
                if abs(outer.y - inner.y) > 1.6 * outer.size and not is_heading:
                    edges += [line for line in ordered[:count] if line not in edges]
    return edges


def _key(span: Span) -> tuple[str, int]:
    return re.sub(r"[\d\s]+", "", span.text.lower()), round(span.y / 6)
