// A GMATG run: for each class the plan, the drafts and their fates, and the sentences kept.

import { get } from "./api.js";
import { button, count, fill, h, passage, tabs } from "./dom.js";
import { tracePane } from "./trace.js";

export async function descriptionsPage(root, signal, folder, name) {
  const path = `descriptions/${folder}/${encodeURIComponent(name)}`;
  let trace;
  const showRun = (index) => {
    panes.show("Trace");
    trace.showRun(index);
  };
  const classes = await get(path).then(
    (outcomes) => outcomes.length
      ? outcomes.map((outcome) => classPart(outcome, showRun))
      : h("p.warning", "The run stopped before it finished a class; its trace shows how far it came."),
    (error) => h("p.warning", error.message));
  const panes = tabs({
    Descriptions: () => h("div.pane", classes),
    Trace: () => (trace = tracePane(path, signal)).element,
  });
  fill(root, h("div.descriptions", h("div.heading", h("h1", name.replace(/\.trace\.jsonl$/, ""))), panes.element));
  panes.show("Descriptions");
}

function classPart(outcome, showRun) {
  const { plan, drafts, rejected, sentences } = outcome;
  return h("section.class",
    h("h2", outcome.name),
    [outcome.failure, ...outcome.warnings].filter(Boolean).map((note) => h("p.warning", note)),
    h("p.quiet", `${count(drafts.length, "draft")} in ${count(outcome.rounds, "round")}: ${sentences.length} kept, ${rejected.length} dropped.`,
      outcome.missing.length > 0 && ` No sentence on: ${outcome.missing.join(", ")}.`, " ", outcome.assessment),
    plan && part("Plan", false, h("p", plan.summary), table(["Aspect", "Instruction", "Search"],
      Object.entries(plan.instructions).map(([aspect, text]) => [aspect, text, plan.queries[aspect]]))),
    part(`Drafts (${drafts.length})`, false, table(["Round", "Aspect", "Draft", "Fate", ""], drafts.map((draft) =>
      [draft.round, draft.aspect, draft.text, fate(draft, outcome), button("trace", () => showRun(draft.run), { class: "link" })]))),
    part(`Dropped (${rejected.length})`, rejected.length > 0, table(["Round", "Draft", "Why"], rejected.map((each) =>
      [each.round || 1, each.draft.text, [h("b", each.fault), `: ${each.detail}`]]))),
    part(`Kept (${sentences.length})`, false, table(["Aspect", "Sentence", "Passage"], sentences.map((each) =>
      [each.aspect, each.text, passage(each)]))));
}

function fate(draft, { rejected, corrections, sentences }) {
  const corrected = corrections.find(([before]) => before === draft.text)?.[1];
  const dropped = rejected.find((each) => each.draft.text === draft.text &&
    each.draft.aspect === draft.aspect && (each.round || 1) === draft.round);
  if (dropped) return `dropped: ${dropped.fault}`;
  if (!sentences.some(({ text }) => text === (corrected ?? draft.text))) return "not in the list as written";
  return corrected ? `corrected to: ${corrected}` : "kept";
}

const part = (title, open, ...body) => h("details.part", { open }, h("summary", title), body);

const table = (header, rows) => rows.length > 0 &&
  h("table", h("tr", header.map((name) => h("th", name))), rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))));
