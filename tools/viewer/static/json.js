// A JSON value as folding lines. A branch is built when it opens, so a large state costs little.

import { button, h } from "./dom.js";

const PAGE = 100;

export function jsonTree(name, given, openLevels) {
  const value = parsed(given);
  const isFlat = (items) => items.length <= 8 && items.every((item) => typeof item === "number");
  const entries = value && typeof value === "object" ? Object.entries(value) : [];
  if (!entries.length || (Array.isArray(value) && isFlat(value))) {
    return h("div.leaf", h("b", name), " ", typeof value === "string" ? value : JSON.stringify(value ?? null));
  }
  const size = Array.isArray(value) ? `[${entries.length}]` : `{${entries.length}}`;
  const branch = h("details.branch", { open: openLevels > 0 }, h("summary", h("b", name), " ", h("span.quiet", size)));
  function addFrom(start) {
    branch.append(...entries.slice(start, start + PAGE).map(([key, item]) => jsonTree(key, item, openLevels - 1)));
    if (start + PAGE >= entries.length) return;
    branch.append(button("More", (event) => {
      event.target.remove();
      addFrom(start + PAGE);
    }));
  }
  if (openLevels > 0) addFrom(0);
  else branch.addEventListener("toggle", () => addFrom(0), { once: true });
  return branch;
}

/** Tools and chat models answer with JSON inside a string. */
function parsed(value) {
  try {
    return typeof value === "string" && /^[[{]/.test(value) ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}
