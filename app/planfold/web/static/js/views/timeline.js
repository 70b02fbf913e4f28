// What ran when, what ran side by side, and what the run had to wait for.

import { now } from "../api.js";
import { classes, h } from "../dom.js";
import { duration } from "../format.js";
import { moveFocus } from "../parts/arrows.js";
import { iconButton } from "../parts/controls.js";
import { axisOf, criticalPath, inLanes, spansOf } from "../run/spans.js";

const WHO = {
  model: ["Model", "the model"],
  tool: ["Tools", "tools"],
  person: ["People", "people"],
};
// Past this many lanes they are drawn thin, without words.
const MOST_LABELLED = 6;
const MOST_ROWS = 1000;
// While the run goes on, bars grow at this pace, which costs far less than at every event.
const REDRAW_MS = 200;

export class Timeline {
  #isExpanded = false;
  #last = {};

  view(run, selected, onSelect) {
    const end = run.ending ? run.lastAt : Math.max(run.lastAt, now());
    const from = [
      run.status,
      selected,
      this.#isExpanded,
      run.ending ? 0 : Math.floor(now() / REDRAW_MS),
    ];
    if (!from.every((input, index) => input === this.#last.from?.[index])) {
      this.#last = { from, view: this.#draw(run, end, selected, onSelect) };
    }
    return this.#last.view;
  }

  #draw(run, end, selected, onSelect) {
    const spans = spansOf(run, end);
    const critical = criticalPath(spans);
    const axis = axisOf(run, end);
    const share = (part) => `${(part * 100).toFixed(2)}%`;
    const across = (span) => ({
      left: share(axis.at(span.start)),
      width: share(axis.at(span.end) - axis.at(span.start)),
    });
    const entry = spans.find((span) => span.path === selected) ?? spans[0];
    const bar = (span) => {
      const name = span.path ? `${span.label} (${span.path})` : span.label;
      const props = {
        type: "button",
        title: `${name}: ${duration(span.end - span.start)}`,
        class: classes({ critical: critical.has(span), [span.who]: true }),
        style: across(span),
        "data-status": span.status,
        "aria-current": Boolean(span.path) && span.path === selected,
        tabindex: span === entry ? 0 : -1,
        onclick: () => span.path && onSelect(span.path),
      };
      return h("button.bar", props, h("span", span.label));
    };
    const track = (name, lanes) =>
      h(
        "div.track",
        { class: lanes.length > MOST_LABELLED ? "thin" : "", style: { "--lanes": lanes.length } },
        h("span.name", { title: name }, name),
        h(
          "div.lanes",
          lanes.map((lane) => h("div.lane", lane.map(bar))),
        ),
      );
    const tracks = this.#isExpanded
      ? spans.slice(0, MOST_ROWS).map((span) => track(span.path ?? span.label, [[span]]))
      : Object.entries(WHO).map(([who, [name]]) => {
          const lanes = inLanes(spans.filter((span) => span.who === who));
          return lanes.length > 0 && track(name, lanes);
        });
    const folds = axis.folds.map((fold) => h("span.standstill", { style: across(fold) }));
    const toggle = () => (this.#isExpanded = !this.#isExpanded);
    return h(
      "section.timeline",
      { "aria-label": "Timeline", class: this.#isExpanded ? "expanded" : "" },
      h(
        "header",
        h("h2", "Timeline"),
        summary(spans, critical),
        iconButton(this.#isExpanded ? "down" : "up", "One row for each step", toggle, {
          "aria-pressed": this.#isExpanded,
        }),
      ),
      h(
        "div.tracks",
        { onkeydown: moveFocus },
        h("div.chart", h("div.folds", folds), tracks),
        this.#isExpanded &&
          spans.length > MOST_ROWS &&
          h("p.empty", `The first ${MOST_ROWS} of ${spans.length}.`),
      ),
      h("div.axis", h("span", "0"), h("span", duration(end - run.startedAt))),
    );
  }
}

function summary(spans, critical) {
  const waits = Object.entries(WHO).map(([who, [, name]]) => {
    const own = [...critical].filter((span) => span.who === who);
    const ms = own.reduce((sum, span) => sum + span.end - span.start, 0);
    return own.length > 0 && h("span.key", { class: who }, `${name} ${duration(ms)}`);
  });
  const most = inLanes(spans.filter((span) => span.isStep)).length;
  return h(
    "p",
    critical.size > 0 && h("span", "Waited for"),
    waits,
    most > 1 && h("span.most", `up to ${most} at once`),
  );
}
