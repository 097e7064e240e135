// The first page: every slide and GMATG run, with a filter.

import { get, visit } from "./api.js";
import { count, fill, h } from "./dom.js";
import { virtualList } from "./virtual.js";

const ORDERS = {
  "By name": () => 0,
  "Least certain first": (a, b) =>
    (a.status === "diagnosed") - (b.status === "diagnosed") || (a.probability ?? 0) - (b.probability ?? 0),
  "Not reviewed first": (a, b) => Boolean(a.reviewed) - Boolean(b.reviewed),
};
// Kept while a slide is open, so that a reviewer comes back to their place.
const place = { words: "", order: "By name", scrollTop: 0, links: [] };

/** The address of the slide that follows this one in the list as last shown. */
export const nextInList = (link) => place.links.includes(link) && place.links[place.links.indexOf(link) + 1];

export async function listPage(root, signal) {
  const folders = await get("runs");
  const runs = folders.flatMap((folder, index) => {
    const at = (kind, name) => `#/${kind}/${index}/${encodeURIComponent(name)}`;
    const where = folders.length > 1 ? folder.name : "";
    return [
      ...folder.descriptions.map(({ name, title }) => (
        { name: title, where, link: at("descriptions", name), status: "GMATG", reason: "class descriptions" })),
      ...folder.slides.map((slide) => ({ ...slide, where, link: slide.opens && at("slides", slide.name) })),
    ];
  });
  for (const run of runs) run.words = [run.name, run.where, run.status, run.leading].join(" ").toLowerCase();

  const list = virtualList(48, row, signal);
  const tally = h("span.quiet", { role: "status" });
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", value: place.words, oninput: update });
  const order = h("select", { "aria-label": "Order", onchange: update },
    Object.keys(ORDERS).map((name) => h("option", { selected: name === place.order }, name)));

  function update() {
    [place.words, place.order] = [filter.value, order.value];
    const words = filter.value.toLowerCase().split(/\s+/);
    const shown = runs.filter((run) => words.every((word) => run.words.includes(word))).sort(ORDERS[order.value]);
    place.links = shown.filter((run) => run.opens).map((run) => run.link);
    tally.textContent = `${shown.length.toLocaleString("en")} of ${count(runs.length, "run")}, ` +
      `${runs.filter((run) => run.reviewed).length} reviewed by you`;
    list.show(shown);
  }

  const hint = visit.blind
    ? "Blind mode: the agents' work is hidden, and your viewing of a slide can be recorded."
    : "To record how you view a slide, switch on Blind before you open it.";
  fill(root, h("div.list", h("div.toolbar", filter, order, tally), h("p.quiet", hint), list.element));
  update();
  list.element.scrollTop = place.scrollTop;
  signal.addEventListener("abort", () => (place.scrollTop = list.element.scrollTop));
}

function row(run) {
  const verdict = run.leading ? `${run.status === "diagnosed" ? "" : "leading: "}${run.leading}` : run.reason;
  return h("a.run", { href: run.link, title: verdict },
    h("span.name", run.name, " ", h("span.quiet", run.where)),
    h("span.status", { "data-status": run.status }, run.status),
    h("span.call", verdict),
    h("span.number", run.probability?.toFixed(2)),
    h("span.done", run.reviewed ? "reviewed" : ""));
}
