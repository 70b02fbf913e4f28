// A surface for a drawing: it fits the drawing to its width, scrolls and zooms.

import { h, redraw } from "../dom.js";
import { moveFocus } from "../parts/arrows.js";
import { iconButton } from "../parts/controls.js";

const MARGIN = 20;
// Unless asked, text is not shrunk past reading; a wider drawing scrolls.
const LEAST_FIT = 0.7;
const ZOOM = { step: 1.25, least: 0.2, most: 2 };

const px = (number) => `${Math.round(number)}px`;

/** The style that puts something at its place on a canvas. */
export const placed = ({ x, y, width, height }) => ({
  translate: `${px(x)} ${px(y)}`,
  width: width && px(width),
  height: height && px(height),
});

export class Canvas {
  /** The width that a drawing can have without shrinking. Nothing is drawn until it is known. */
  room = 0;
  #zoom = null;
  #isRevealing = false;

  /** Scroll to the current item once it is drawn. */
  reveal() {
    this.#isRevealing = true;
  }

  view(label, { width, height }, edges, ...items) {
    const fitting = Math.min(1, this.room / (width || 1));
    const scale = this.#zoom ?? Math.max(LEAST_FIT, fitting);
    const zoomBy = (factor) => () => {
      this.#zoom = Math.min(ZOOM.most, Math.max(ZOOM.least, scale * factor));
    };
    const sheet = h(
      "div.sheet",
      { style: { width: px(width), height: px(height), scale } },
      h("svg.edges", { "aria-hidden": true }, edges),
      items,
    );
    return h(
      "div.canvas",
      { key: label },
      h(
        "div.viewport",
        {
          role: "group",
          "aria-label": label,
          onkeydown: moveFocus,
          mounted: (element) => this.#watch(element),
          updated: (element) => this.#scroll(element),
        },
        this.room > 0 &&
          h(
            "div.extent",
            { style: { width: px(width * scale), height: px(height * scale) } },
            sheet,
          ),
      ),
      h(
        "div.zoom",
        iconButton("minus", "Zoom out", zoomBy(1 / ZOOM.step)),
        iconButton(
          "fit",
          "Fit to the width",
          () => (this.#zoom = fitting < LEAST_FIT ? fitting : null),
        ),
        iconButton("plus", "Zoom in", zoomBy(ZOOM.step)),
      ),
    );
  }

  #watch(element) {
    new ResizeObserver(() => {
      if (element.clientWidth) this.room = element.clientWidth - 2 * MARGIN;
      redraw();
    }).observe(element);
  }

  #scroll(element) {
    if (!this.#isRevealing) return;
    const current = element.querySelector("[aria-current=true]");
    current?.scrollIntoView({ block: "nearest", inline: "nearest" });
    this.#isRevealing = !current;
  }
}
