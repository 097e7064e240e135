// The verdict, and stepping through each trajectory's views.

import { bar, button, fill, h, magnification, passage, sameBox } from "./dom.js";

// Okabe and Ito's palette, as in the report.
const COLOURS = ["#0072b2", "#d55e00", "#007a5a", "#b0548a", "#222222"];
const FOCUS_COLOUR = "#cc0000";
const STEPS_SHOWN = 30;

export function verdict(evidence) {
  const { class_names: names, diagnosis, most_like: mostLike } = evidence;
  const isGuess = evidence.basis === "zero-shot" && !evidence.findings_reliable;
  const like = mostLike.map((id) => names[id]).join(" or ");
  const headline = diagnosis
    ? `Diagnosis: ${names[diagnosis]}`
    : `Indeterminate${like && `${isGuess ? ", and the ranking is unreliable" : ""}: most like ${like}`}`;
  const ranking = Object.entries(evidence.probabilities).sort((a, b) => b[1] - a[1]);
  return h("details.verdict", { "data-status": evidence.status, open: !ranking.length },
    h("summary", headline),
    h("p", evidence.reason),
    ranking.map(([id, p]) => h("div.ranked", names[id], h("span.number", p.toFixed(2)), bar(p))),
    ranking.length > 0 && h("p.quiet",
      evidence.basis === "zero-shot" && "Untrained: these scores are not calibrated. ",
      evidence.examined_fraction != null && `${(100 * evidence.examined_fraction).toFixed(1)}% of the tissue was seen closely.`));
}

export class Findings {
  #tour = 0;
  #step = -1;
  #outlined = false;
  #list = h("div.tours");
  element = h("div.pane.findings");

  constructor(evidence, stage, review) {
    Object.assign(this, { evidence, stage, review });
    this.tours = [
      ...evidence.trajectories.map(({ steps, vote }, index) => (
        { name: `Trajectory ${index + 1}`, tag: `${index + 1}.`, colour: COLOURS[index % COLOURS.length], steps, vote, votes: true, trajectory: index })),
      { name: "Foci", tag: "F", colour: FOCUS_COLOUR, steps: evidence.foci },
      { name: "Patches that drove the call", tag: "", colour: FOCUS_COLOUR, steps: evidence.patches },
    ].filter((tour) => tour.steps.length);
    this.hasSteps = this.tours.length > 0;
    review.watch(() => this.#draw());
    if (stage) stage.onpick = (x, y) => this.#pick(x, y);
  }

  move(steps, tours) {
    const tour = (this.#tour + tours + this.tours.length) % this.tours.length;
    const step = this.#step + steps;
    const last = this.tours[tour].steps.length - 1;
    if (steps > 0 && step > last && tour + 1 < this.tours.length) this.#go(tour + 1, 0);
    else if (steps < 0 && step < 0 && tour > 0) this.#go(tour - 1, this.tours[tour - 1].steps.length - 1);
    else this.#go(tour, Math.max(0, Math.min(last, step)));
  }

  /** Go to a box that the trace names, which need not be a step: the tool may have refused it. */
  showCall({ box, trajectory }) {
    const visits = this.#stepsWhere((each) => sameBox(each, box));
    const found = visits.find(([tour]) => this.tours[tour].trajectory === trajectory) ?? visits[0];
    if (found) return this.#go(...found);
    this.stage.outline("current", [{ boxes: [box], colour: FOCUS_COLOUR, kind: "current" }]);
    this.stage.flyTo(box);
  }

  showOutlines(isShown) {
    this.#outlined = isShown;
    this.#outline();
  }

  #pick(x, y) {
    const under = this.#stepsWhere(([left, top, width, height]) =>
      x >= left && x < left + width && y >= top && y < top + height);
    const width = ([tour, step]) => this.tours[tour].steps[step].box[2];
    const [smallest] = under.sort((a, b) => width(a) - width(b));
    if (smallest && this.#outlined) this.#go(...smallest, false);
  }

  /** Those of the current trajectory come first. */
  #stepsWhere(fits) {
    return this.tours
      .flatMap((tour, at) => tour.steps.flatMap(({ box }, step) => (fits(box) ? [[at, step]] : [])))
      .sort((a, b) => (b[0] === this.#tour) - (a[0] === this.#tour));
  }

  #go(tour, step, flies = true) {
    [this.#tour, this.#step] = [tour, step];
    if (flies) this.stage?.flyTo(this.tours[tour].steps[step].box);
    this.#outline();
    this.#draw();
  }

  #outline() {
    const tour = this.tours[this.#tour];
    if (!this.stage || !tour) return;
    const boxesOf = ({ steps }) => steps.map((step) => step.box);
    const isShort = tour.steps.length <= STEPS_SHOWN;
    const firstVisits = boxesOf(tour).map((box, at, all) =>
      isShort && all.findIndex((other) => sameBox(other, box)) === at ? `${tour.tag}${at + 1}` : "");
    const step = tour.steps[this.#step];
    const sets = {
      tours: [
        ...this.tours.filter((each) => each !== tour).map((each) => ({ boxes: boxesOf(each), colour: each.colour, kind: "faint" })),
        { boxes: boxesOf(tour), colour: tour.colour, joined: tour.votes && isShort && !step, labels: isShort ? firstVisits : [] },
      ],
      current: step ? [{ boxes: [step.box], colour: tour.colour, kind: "current" }] : [],
    };
    for (const [group, each] of Object.entries(sets)) this.stage.outline(group, this.#outlined ? each : []);
  }

  #draw() {
    if (!this.hasSteps) return fill(this.element, h("p.quiet", "This result has no views."));
    const { scrollTop } = this.#list;
    const focused = this.element.contains(document.activeElement) && document.activeElement.dataset.key;
    const step = this.tours[this.#tour].steps[this.#step];
    fill(this.element,
      h("div.toolbar",
        button("← Previous", () => this.move(-1, 0), { "data-key": "previous" }),
        button("Next →", () => this.move(1, 0), { "data-key": "next" }),
        h("span.quiet.keys", "← → step · ↑ ↓ trajectory")),
      h("div.shown", step ? this.#card(step) : h("p.quiet", "Choose a view, or press → to follow the first trajectory.")),
      fill(this.#list, this.tours.map((tour, index) => this.#tourRow(tour, index))));
    // Rebuilding loses the scroll position; keep it, unless the current trajectory is out of sight.
    const row = this.#list.children[this.#tour];
    const top = row.offsetTop - this.#list.offsetTop;
    this.#list.scrollTop = Math.min(top, Math.max(scrollTop, top + row.offsetHeight - this.#list.clientHeight));
    if (focused) this.element.querySelector(`[data-key="${focused}"]`)?.focus({ preventScroll: true });
  }

  #tourRow(tour, index) {
    const current = index === this.#tour ? this.#step : -1;
    const first = Math.max(0, Math.min(current - STEPS_SHOWN / 2, tour.steps.length - STEPS_SHOWN));
    return h("div.tour", { style: `--colour: ${tour.colour}` },
      h("div", h("b", tour.name), tour.votes && h("span.quiet", ` vote: ${this.#className(tour.vote)}`)),
      h("div.steps",
        tour.steps.slice(first, first + STEPS_SHOWN).map((step, at) =>
          button(`${tour.tag}${first + at + 1}`, () => this.#go(index, first + at), {
            "aria-current": first + at === current && "step",
            "data-key": `${index}.${first + at}`,
            class: this.#isRejected(step) && "rejected",
          })),
        tour.steps.length > STEPS_SHOWN && h("span.quiet", `of ${tour.steps.length}`)));
  }

  #card(step) {
    const tour = this.tours[this.#tour];
    const isRejected = this.#isRejected(step);
    const judge = () => this.review.edit({ edit: isRejected ? "restore" : "reject", box: step.box, description: step.description });
    const resembled = step.sources[0]?.class;
    return h("article.card", { style: `--colour: ${tour.colour}`, "aria-live": "polite" },
      h("div.heading",
        h("h2", `View ${tour.tag}${this.#step + 1}`),
        h("span.quiet", `${magnification(step.mpp)} at x ${step.box[0]}, y ${step.box[1]}`),
        button(isRejected ? "Restore finding" : "Reject finding", judge, { "data-key": "judge" })),
      h("p.finding", { class: isRejected && "finding rejected" }, step.description || "No sentence describes this view."),
      !step.supported && h("p.warning", "Unsupported: it failed its check against the view, and carries no vote."),
      !this.evidence.findings_reliable && h("p.warning", "Unreliable: the model has not learned histology."),
      tour.votes && h("p.vote", h("span.quiet", "Running vote: "), h("b", this.#className(step.running_vote))),
      step.sources.length > 0 && h("h3", "In the books", resembled && `, under ${this.evidence.class_names[resembled] ?? resembled}`),
      step.sources.map(passage));
  }

  #className(id) {
    return id ? this.evidence.class_names[id] : "none";
  }

  #isRejected(step) {
    return this.review.state.rejected.some((each) => sameBox(each.box, step.box) && each.description === step.description);
  }
}
