// What the reviews export as, and their download.

import { address, get, visit } from "./api.js";
import { fill, h } from "./dom.js";

const USES = {
  "labels.csv": "graphs.train --labels",
  annotations: "graphs.train --annotations",
  "viewports.csv": "graphs.train --viewports",
  "second-look.csv": "the slides for graphs.pathfinder to look at again",
  regions: "graphs.pathfinder --region",
  "rejected-findings.csv": "your own reading",
};

export async function exportPage(root) {
  const { counts, notes } = await get("export");
  const written = Object.keys(USES).filter((name) => counts[name]);
  const download = visit.blind
    ? h("p.quiet", "Switch off Blind to download them.")
    : h("p", h("a.primary", { href: address("export.zip"), download: "reviews.zip" }, "Download reviews.zip"));
  fill(root, h("div.sheet-page", h("h1", "Export the reviews"),
    written.length
      ? [h("table", h("tr", h("th", "File"), h("th", "Slides"), h("th", "For")),
          written.map((name) => h("tr", h("td", name), h("td", counts[name]), h("td", USES[name])))), download]
      : h("p", "There is nothing to export yet; review a slide first."),
    notes.map((note) => h("p.warning", note)),
    h("p.quiet", "On the machine that holds the runs, ", h("code", "python -m tools export RUNS"), " writes the same files.")));
}
