// One slide's page: the stage beside the findings, the trace and the review.

import { address, get, visit } from "./api.js";
import { fill, h, isTyping, tabs, toggle } from "./dom.js";
import { Findings, verdict } from "./findings.js";
import { nextInList } from "./list.js";
import { recorder } from "./recorder.js";
import { reviewPane } from "./review.js";
import { SavedReview } from "./saving.js";
import { Stage } from "./stage.js";
import { tracePane } from "./trace.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export async function slidePage(root, signal, folder, name) {
  const path = `slides/${folder}/${encodeURIComponent(name)}`;
  const [facts, evidence] = await Promise.all([get(path), visit.blind ? null : get(`${path}/evidence`)]);
  const review = await SavedReview.load(path, signal);
  if (signal.aborted) return;
  document.title = `${name} · PathFinder`;

  const stage = facts.slide && (!facts.missing || facts.has_overview) ? new Stage(path, facts) : null;
  const findings = evidence && new Findings(evidence, stage, review);
  const layout = h("div.case");
  const panes = tabs({
    ...(findings && {
      Findings: () => findings.element,
      Trace: () => tracePane(path, signal, stage && ((call) => findings.showCall(call))).element,
    }),
    Review: () => reviewPane(facts, evidence, stage, review),
  }, (shown) => (layout.dataset.tab = shown));
  const next = nextInList(`#/${path}`);
  fill(root, fill(layout,
    h("section.scan",
      facts.missing && h("p.missing", facts.missing, stage && " These are the pictures saved with the run."),
      stage?.tools, stage?.element),
    h("aside",
      h("div.heading", h("h1", name), review.status, next && h("a", { href: next }, "Next slide")),
      evidence ? verdict(evidence) : blindNotice(review),
      panes.element)));
  panes.show(findings ? "Findings" : "Review");
  addEventListener("keydown", (event) => isTyping(event) || onKey(event, stage, findings), { signal });
  if (!stage) return;

  await stage.open(signal);
  fill(stage.tools,
    !facts.missing && toggle("Tissue", false, (on) => stage.showPicture("tissue.png", on)),
    evidence?.has_importance && importanceTools(path, name, stage),
    findings && toggle("Boxes", true, (on) => findings.showOutlines(on)),
    !facts.missing && recorder(stage, review, signal));
  for (const box of facts.saved_views) stage.showPicture(`saved/${box.join("_")}.jpg`, true, 1, box);
  findings?.showOutlines(true);
  review.watch(({ boxes }) => stage.outline("drawn", boxes.map(({ box, kind }) =>
    ({ boxes: [box], colour: "#00a05a", kind: "drawn", labels: [kind] }))));
}

function blindNotice(review) {
  return h("div.verdict.blind", "Blind mode: the agents' verdict, boxes, map and trace are hidden.",
    review.state.saw_evidence && h("p.warning",
      "You have already seen their boxes on this slide, so the export leaves out viewing that you record now. " +
      "Switch on Blind before you open a slide."));
}

function importanceTools(path, name, stage) {
  const key = h("span.key", { hidden: true }, "low", h("span.viridis"), "high",
    h("a", { href: address(`${path}/importance.geojson`), download: `${name}.importance.geojson` }, "For QuPath"));
  return [toggle("Importance", false, (on) => {
    key.hidden = !on;
    stage.showPicture("importance.png", on, 0.55);
  }), key];
}

function onKey(event, stage, findings) {
  const [across, down] = ARROWS[event.key] ?? [];
  if (across !== undefined && findings?.hasSteps && !event.shiftKey) findings.move(across, down);
  else if (across !== undefined) stage?.pan(across / 3, down / 3);
  else if (event.key === "+" || event.key === "=") stage?.zoom(2);
  else if (event.key === "-") stage?.zoom(0.5);
  else if (event.key === "0") stage?.fit();
  else if (event.key === "Escape") stage?.cancelDrag();
  else return;
  event.preventDefault();
}
