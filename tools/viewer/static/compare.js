// The blinded comparison of describers, and the chart of its tallies.

import { address, get, post, visit } from "./api.js";
import { bar, button, count, fill, h } from "./dom.js";

const REASONS = {
  correctness: "Correctness: it reflects what the picture shows",
  detail: "Detail: it covers the picture fully",
  relevance: "Relevance: it stresses what matters most",
  other: "Other",
};

export async function comparePage(root) {
  const body = h("div");
  // Never beside a question: a tally that moves would tell whose text was just chosen.
  const showTallies = async () => fill(body, chart(await get("comparison/tallies")), !visit.blind && button("Back to comparing", ask));

  async function ask() {
    if (visit.blind) return fill(body, h("p", "The comparison shows the agents' views, so switch off Blind. The describers stay unnamed."));
    const question = await get("comparison/next");
    fill(body, question ? form(question, ask) : h("p",
      "No view is left that two of these runs describe differently. For more, diagnose the same slides with the same seed and other describers."));
  }

  await ask();
  fill(root, h("div.sheet-page", h("div.heading", h("h1", "Which description fits best?"), button("Show tallies", showTallies)), body));
}

function form({ slide, box, options }, onSaved) {
  const texts = [...options, null];
  const comment = h("input", { maxlength: 10000, "aria-label": "Comment", placeholder: "Comment; needed for Other" });
  const problem = h("p.warning", { role: "alert" });
  async function submit(event) {
    event.preventDefault();
    const fields = new FormData(event.target);
    const [text, reasons] = [texts[fields.get("choice")], fields.getAll("reason")];
    if (text !== null && !reasons.length) return fill(problem, "Tick at least one reason.");
    event.submitter.disabled = true;
    try {
      await post("comparison/choices", { slide, box, text, reasons, comment: comment.value });
      await onSaved();
    } finally {
      event.submitter.disabled = false;
    }
  }
  return h("form.question", { onsubmit: submit, onchange: (event) => {
    if (event.target.value === "other") comment.required = event.target.checked;
  } },
    h("img", { src: address(`comparison/pictures/${encodeURIComponent(slide)}/${box.join("_")}.jpg`), alt: `A view of ${slide}` }),
    h("div",
      h("fieldset", h("legend", "Description"), texts.map((text, index) =>
        h("label.option.boxed", h("input", { type: "radio", name: "choice", value: index, required: true }), text ?? h("i", "None of them fits")))),
      h("fieldset", h("legend", "Reason"), Object.entries(REASONS).map(([value, label]) =>
        h("label.option", h("input", { type: "checkbox", name: "reason", value }), label)), comment),
      problem, h("button.primary", "Save and go on")));
}

function chart({ choices, reviewers, none, describers }) {
  if (!choices) return h("p", "No choice has been made yet.");
  return h("figure.chart",
    describers.map(({ name, shown, chosen, reasons }) => h("section",
      h("div.tally.total", h("b", name), bar(chosen / shown), h("span.number", `${chosen} of ${shown}`)),
      Object.entries(reasons).map(([reason, times]) =>
        h("div.tally.quiet", reason, bar(times / shown), h("span.number", times))))),
    h("figcaption.quiet", `Times chosen of times shown, and the reasons given. ${count(choices, "choice")} by ` +
      `${count(reviewers, "reviewer")}; no description fitted in ${none}.`));
}
