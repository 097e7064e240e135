// The header, and which page the address's fragment asks for.

import { get, showProblem, visit } from "./api.js";
import { comparePage } from "./compare.js";
import { descriptionsPage } from "./descriptions.js";
import { fill, h } from "./dom.js";
import { exportPage } from "./export.js";
import { listPage } from "./list.js";
import { slidePage } from "./slide.js";

const PAGES = { slides: slidePage, descriptions: descriptionsPage, compare: comparePage, export: exportPage };
const [main, banner, reviewer, blind] = ["main", "#problem", "#reviewer", "#blind"].map((each) =>
  document.querySelector(each));
let leaving = new AbortController();

/** A page fills its own element, and tidies up when its signal aborts. */
async function showPage() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [kind, ...parts] = location.hash.slice(2).split("/");
  const root = h("div.page", h("p.quiet.padded", "Loading…"));
  fill(main, root);
  document.title = "PathFinder";
  try {
    await (Object.hasOwn(PAGES, kind) ? PAGES[kind] : listPage)(root, signal, ...parts.map(decodeURIComponent));
  } catch (error) {
    fill(root, h("p.warning.padded", error.message));
  }
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showProblem(event.reason.message);
});
banner.lastChild.onclick = () => (banner.hidden = true);
addEventListener("hashchange", showPage);

const settings = await get("settings").catch((error) => showProblem(error.message));
reviewer.value = visit.reviewer = localStorage.reviewer || settings.reviewer;
blind.checked = visit.blind = settings.always_blind || localStorage.blind === "true";
blind.disabled = settings.always_blind;
document.querySelector("#compare-link").hidden = settings.folders.length < 2;
reviewer.onchange = () => {
  localStorage.reviewer = reviewer.value.trim();
  reviewer.value = visit.reviewer = localStorage.reviewer || settings.reviewer;
  showPage();
};
blind.onchange = () => {
  localStorage.blind = visit.blind = blind.checked;
  showPage();
};
showPage();
