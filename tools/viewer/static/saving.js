// One reviewer's review of one slide. Each edit is sent at once, and in the order made.

import { get, post, showProblem, visit } from "./api.js";
import { h } from "./dom.js";

const NOTHING = { diagnosis: null, case_id: "", note: "", rejected: [], boxes: [], viewport_count: 0 };

export class SavedReview {
  #watchers = [];
  #queue = Promise.resolve();
  #waiting = 0;
  // The last edits of a page are sent as it closes, when the header may already say otherwise.
  #who = { ...visit };
  status = h("span.saved", { role: "status" });

  /** A review that cannot be read is reported in its pane, and the slide still opens. */
  static async load(path, signal) {
    const review = Object.assign(new SavedReview(), { path: `${path}/review`, signal });
    review.state = await get(review.path).catch((error) => ({ ...NOTHING, problem: error.message }));
    return review;
  }

  /** Calls back now, and after each edit with what the file then holds. */
  watch(callback) {
    this.#watchers.push(callback);
    callback(this.state);
  }

  /** Resolves to whether it was saved. */
  edit(change) {
    const send = () => post(this.path, change, this.#who);
    // With nothing ahead of it, it leaves in this very tick: the tab may be closing.
    const sent = this.#waiting++ ? this.#queue.then(send) : send();
    this.status.textContent = "Saving…";
    this.#queue = sent.catch((error) => showProblem(`Not saved. ${error.message}`)).then((state) => this.#settle(state));
    return this.#queue;
  }

  #settle(saved) {
    this.state = saved ?? this.state;
    if (!--this.#waiting && !this.signal.aborted) {
      this.status.textContent = this.status.dataset.state = saved ? "Saved" : "Not saved";
      for (const callback of this.#watchers) callback(this.state);
    }
    return Boolean(saved);
  }
}
