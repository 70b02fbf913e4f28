// The button that cancels a run, and what is said when that did not get through.

import { call, runPath } from "../api.js";
import { h } from "../dom.js";
import { Task, button, iconButton } from "../parts/controls.js";

export class Cancelling {
  #task = new Task();
  #isPressed = false;
  #isBack = false;

  constructor(run) {
    this.run = run;
  }

  /** The stream of events has connected, or brought news. */
  relinked() {
    this.#isBack = Boolean(this.#task.error);
  }

  /** Once pressed it keeps its place, so that a second click finds no other button there. */
  button(props) {
    const { id, ending } = this.run;
    const cancel = () => {
      [this.#isPressed, this.#isBack] = [true, false];
      return this.#task.run(() => call("POST", `${runPath(id)}/cancel`));
    };
    const state = { key: "cancel", disabled: Boolean(ending), "aria-busy": this.#task.isBusy };
    return (!ending || this.#isPressed) && button("Cancel run", cancel, { ...props, ...state });
  }

  notice() {
    const { error } = this.#task;
    if (!error || this.run.ending) return null;
    const cause = this.#isBack ? "The service is back." : error.message;
    return h(
      "div.line.notice",
      { role: "alert", class: this.#isBack ? "offline" : "problem" },
      h("p", `${cause} Nothing was cancelled.`),
      iconButton("close", "Dismiss", () => (this.#task.error = null)),
    );
  }
}
