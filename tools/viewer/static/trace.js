// A trace: a tree of runs with a time waterfall, a search, and one run's inputs and outputs.

import { get } from "./api.js";
import { button, count, fill, h } from "./dom.js";
import { jsonTree } from "./json.js";
import { virtualList } from "./virtual.js";

const SEARCH_DELAY_MS = 200;

const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(2)} s`);

/** `showBox` is called with a tool call that has a box; leave it out where there is no slide. */
export function tracePane(path, signal, showBox) {
  let runs = [], shown = [], total = 1, selected, matches, timer;
  const folded = new Set();
  const list = virtualList(26, row, signal);
  const details = h("div.details", h("p.quiet", "Choose a run to see its inputs and outputs."));
  const summary = h("span.quiet", { role: "status" }, "Loading…");
  const search = h("input", { type: "search", placeholder: "Search the trace", "aria-label": "Search the trace", maxlength: 500 });
  const onlyErrors = h("input", { type: "checkbox", onchange: update });

  search.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const words = search.value.trim();
      const found = words ? new Set(await get(`${path}/trace/search`, { words })) : undefined;
      if (words !== search.value.trim()) return;
      matches = found;
      folded.clear();
      update();
    }, SEARCH_DELAY_MS);
  };

  list.element.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const folds = { ArrowLeft: true, ArrowRight: false }[event.key];
    if (move) select(shown[shown.indexOf(selected) + move] ?? selected);
    else if (folds !== undefined && selected) fold(selected, folds);
    else return;
    event.preventDefault();
  };

  const isWanted = (run) => (!matches || matches.has(run.index)) && (!onlyErrors.checked || run.failed);

  function update() {
    const wanted = runs.filter(isWanted);
    const kept = new Set();
    for (let run of wanted) for (; run && !kept.has(run); run = runs[run.parent]) kept.add(run);
    const hidden = new Set();
    for (const run of runs) if (folded.has(runs[run.parent]) || hidden.has(runs[run.parent])) hidden.add(run);
    shown = runs.filter((run) => kept.has(run) && !hidden.has(run));
    const tokens = runs.reduce((sum, run) => sum + (run.depth ? 0 : run.tokens), 0);
    summary.textContent = [
      wanted.length < runs.length ? `${wanted.length} of ${count(runs.length, "run")}` : count(runs.length, "run"),
      duration(total), count(tokens, "token"), count(runs.filter((run) => run.failed).length, "error"),
    ].join(" · ");
    list.show(shown);
  }

  function fold(run, isFolded) {
    if (isFolded) folded.add(run);
    else folded.delete(run);
    update();
  }

  function row(run) {
    const hasChildren = runs[run.index + 1]?.parent === run.index;
    const states = [run.failed && "failed", run === selected && "selected", !isWanted(run) && "context"];
    const onFold = (event) => {
      event.stopPropagation();
      fold(run, !folded.has(run));
    };
    return h(["div.span", ...states].filter(Boolean).join("."), { onclick: () => select(run), "data-type": run.type },
      h("span.name", { style: `padding-left: ${Math.min(run.depth, 12) * 12}px` },
        hasChildren
          ? button(folded.has(run) ? "▸" : "▾", onFold, { class: "fold", tabindex: -1, "aria-label": `Fold or unfold ${run.name}` })
          : h("span.fold"),
        run.name, run.failed && h("b", " error"),
        showBox && run.box && button("box", () => showBox(run), { class: "link", tabindex: -1, title: "Show on the slide" })),
      h("span.number.quiet", run.tokens ? `${run.tokens} tok` : ""),
      h("span.number", duration(run.seconds)),
      h("span.waterfall", h("span", { style: `left: ${(100 * run.start) / total}%; width: ${(100 * run.seconds) / total}%` })));
  }

  async function select(run) {
    if (!run) return;
    selected = run;
    list.reveal(shown.indexOf(run));
    list.show();
    list.element.focus({ preventScroll: true });
    const record = await get(`${path}/trace/${run.index}`);
    if (run !== selected) return;
    const tokens = record.total_tokens ? ` · ${record.prompt_tokens} tokens in, ${record.completion_tokens} out` : "";
    fill(details,
      h("div.heading", h("h2", run.name),
        h("span.quiet", `${run.type} · ${duration(run.seconds)} from ${duration(run.start)}${tokens} · ${record.id.slice(-8)}`),
        showBox && run.box && button("Show on the slide", () => showBox(run))),
      record.error && h("p.error", record.error),
      jsonTree("Inputs", record.inputs, 2), jsonTree("Outputs", record.outputs, 3), jsonTree("Metadata", record.extra?.metadata, 0));
    details.scrollTop = 0;
  }

  const loaded = get(`${path}/trace`).then((rows) => {
    runs = rows.map((run, index) => ({ ...run, index }));
    total = runs.reduce((end, run) => Math.max(end, run.start + run.seconds), 1e-6);
    update();
  }, (error) => fill(summary, h("span.warning", error.message)));

  return {
    element: h("div.trace", h("div.toolbar", search, h("label", onlyErrors, " Errors only"), summary), list.element, details),
    async showRun(index) {
      await loaded;
      [search.value, matches, onlyErrors.checked] = ["", undefined, false];
      folded.clear();
      update();
      await select(runs[index]);
    },
  };
}
