// The Review tab: the diagnosis, the patient, a note, boxes, and the recorded viewing.

import { button, count, fill, h } from "./dom.js";

export function reviewPane(facts, evidence, stage, review) {
  if (review.state.problem) return h("div.pane", h("p.warning", review.state.problem));
  return h("div.pane.review",
    diagnosisPart(facts, evidence, review),
    stage && boxesPart(stage, review),
    textField(review, "case_id", "Patient id", h("input", { maxlength: 200, autocomplete: "off" }),
      "A code, not a name. Training keeps one patient's slides together."),
    textField(review, "note", "Note", h("textarea", { maxlength: 10000, rows: 3 })),
    !facts.missing && viewingPart(review));
}

function diagnosisPart(facts, evidence, review) {
  const choose = (id) => review.edit({ edit: "diagnosis", class_id: id });
  const options = [...Object.entries(facts.class_names), [null, "none of these"]].map(([id, name]) =>
    ({ id, name, input: h("input", { type: "radio", name: "diagnosis", onchange: () => choose(id) }) }));
  const clear = button("Clear", () => review.edit({ edit: "clear diagnosis" }));
  // Where classes are reported together, the agents have named no one class to accept.
  const proposed = evidence?.diagnosis ?? (evidence?.most_like.length === 1 ? evidence.most_like[0] : null);
  review.watch(({ diagnosis }) => {
    for (const { id, input } of options) input.checked = diagnosis?.class_id === id;
    clear.hidden = !diagnosis;
  });
  return h("fieldset", h("legend", "Your diagnosis"),
    options.map(({ name, input }) => h("label.option", input, name)),
    h("div.toolbar", proposed && button(`Accept: ${facts.class_names[proposed]}`, () => choose(proposed)), clear));
}

function boxesPart(stage, review) {
  const list = h("ul.plain");
  const kind = h("select", { "aria-label": "Kind of box" },
    h("option", { value: "lesion" }, "Lesion"), h("option", { value: "second look" }, "Second look"));
  const save = (box) => box && review.edit({ edit: "draw", box, kind: kind.value });
  const draw = button("Draw a box", async () => {
    if (draw.ariaPressed === "true") return stage.cancelDrag();
    draw.ariaPressed = true;
    stage.element.scrollIntoView({ block: "nearest" });
    const box = await stage.dragBox("#00a05a");
    draw.ariaPressed = false;
    await save(box);
  }, { "aria-pressed": "false" });
  review.watch(({ boxes }) => fill(list, boxes.map(({ box, kind }) => {
    const [width, height] = box.slice(2).map((px) => Math.round(px * stage.facts.slide.mpp));
    return h("li", button(`${kind}, ${width} × ${height} µm`, () => stage.flyTo(box), { class: "link" }),
      button("Delete", () => review.edit({ edit: "erase", box })));
  })));
  return h("fieldset", h("legend", "Boxes"),
    h("div.toolbar", kind, draw, button("Box this view", () => save(stage.view().box))),
    h("p.quiet", "Training takes the tissue outside your lesion boxes as no lesion, so box all of it."), list);
}

function textField(review, field, label, input, hint) {
  input.value = review.state[field];
  input.oninput = () => review.edit({ edit: "text", [field]: input.value });
  return h("div.field", h("label", label, input), hint && h("span.quiet", hint));
}

function viewingPart(review) {
  const summary = h("span.viewing");
  const clear = button("Delete recording", () =>
    confirm("Delete your recorded viewing of this slide?") && review.edit({ edit: "clear viewports" }));
  review.watch(({ viewport_count: views, viewport_seconds: seconds }) => {
    summary.textContent = views ? `${count(views, "viewport")} over ${Math.round(seconds)} s.` : "Nothing is recorded.";
    clear.hidden = !views;
  });
  return h("fieldset", h("legend", "Your viewing"), h("div.toolbar", summary, clear),
    h("p.quiet", "In blind mode, switch on Record viewing to teach the navigator where you look."));
}
