// A long list, a page at a time, so that only that page is drawn.

import { h } from "../dom.js";
import { figure } from "../format.js";
import { iconButton } from "./controls.js";

export class Pager {
  page = 0;

  constructor(size) {
    this.size = size;
  }

  /** The items of the page, and the means to turn it. */
  of(items) {
    const last = Math.max(0, Math.ceil(items.length / this.size) - 1);
    this.page = Math.min(this.page, last);
    const from = this.page * this.size;
    const shown = items.slice(from, from + this.size);
    const turn = (symbol, label, to) => {
      const isPossible = to >= 0 && to <= last;
      const onclick = () => isPossible && (this.page = to);
      return iconButton(symbol, label, onclick, { "aria-disabled": !isPossible });
    };
    const turner = h(
      "div.pager",
      turn("back", "Earlier rows", this.page - 1),
      `${figure(from + 1)}–${figure(from + shown.length)} of ${figure(items.length)}`,
      turn("next", "Later rows", this.page + 1),
    );
    return [shown, last > 0 && turner];
  }
}
