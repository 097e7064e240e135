// Recording where the reviewer looks. It starts off on every slide, and needs blind mode.

import { visit } from "./api.js";
import { sameBox, toggle } from "./dom.js";

const SAMPLE_MS = 250;
const SEND_MS = 2000;
// Past this with no movement of view or hand, the reviewer is taken to have walked away.
const IDLE_MS = 30_000;

export function recorder(stage, review, signal) {
  let timer, sampled, sent, active;
  let pending = [];

  function sample() {
    const now = performance.now();
    const seconds = Math.round(Math.min(now - sampled, 4 * SAMPLE_MS)) / 1000;
    const { box, mpp } = stage.view();
    const last = pending.at(-1);
    sampled = now;
    if (box && seconds && !document.hidden && now - active < IDLE_MS) {
      if (last && last.mpp === mpp && sameBox(last.box, box)) last.seconds += seconds;
      else pending.push({ box, mpp, seconds });
    }
    if (now - sent > SEND_MS) send();
  }

  function send() {
    sent = performance.now();
    if (!pending.length) return;
    review.edit({ edit: "viewports", viewports: pending }).then((isSaved) => {
      if (!isSaved) record((control.firstChild.checked = false));
    });
    pending = [];
  }

  function record(isOn) {
    clearInterval(timer);
    send();
    stage.element.classList.toggle("recording", isOn);
    sampled = active = performance.now();
    if (isOn) timer = setInterval(sample, SAMPLE_MS);
  }

  const control = toggle("Record viewing", false, record);
  control.classList.add("record");
  control.firstChild.disabled = !visit.blind;
  control.title = visit.blind ? "Saves each view's place, scale and time in your review" : "Works in blind mode only";
  for (const name of ["pointermove", "pointerdown", "wheel", "keydown"]) {
    addEventListener(name, () => (active = performance.now()), { signal, capture: true, passive: true });
  }
  document.addEventListener("visibilitychange", send, { signal });
  signal.addEventListener("abort", () => record(false));
  return control;
}
