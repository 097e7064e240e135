// A scrolling list that builds only the rows in sight, so its length costs nothing.

import { fill, h } from "./dom.js";

const SPARE_ROWS = 8;

export function virtualList(rowPx, makeRow, signal) {
  const rows = h("div.rows");
  const element = h("div.virtual", { tabindex: 0, style: `--row: ${rowPx}px`, onscroll: () => draw() }, rows);
  let items = [];
  let drawn = new Map();

  function draw() {
    const first = Math.max(0, Math.floor(element.scrollTop / rowPx) - SPARE_ROWS);
    const last = first + Math.ceil(element.clientHeight / rowPx) + 2 * SPARE_ROWS;
    const wanted = items.slice(first, last);
    const isSame = wanted.length === drawn.size && wanted.every((item) => drawn.has(item));
    if (isSame && wanted.length) return;
    drawn = new Map(wanted.map((item) => [item, drawn.get(item) ?? makeRow(item)]));
    rows.style.paddingTop = `${first * rowPx}px`;
    fill(rows, [...drawn.values()]);
  }

  const observer = new ResizeObserver(draw);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  return {
    element,
    show(newItems = items) {
      items = newItems;
      drawn = new Map();
      rows.style.height = `${items.length * rowPx}px`;
      rows.style.paddingTop = 0;
      rows.replaceChildren();
      draw();
    },
    reveal(index) {
      const top = index * rowPx;
      element.scrollTop = Math.min(top, Math.max(element.scrollTop, top + rowPx - element.clientHeight));
    },
  };
}
