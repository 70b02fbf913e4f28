// A plan as a live graph.

import { now } from "../api.js";
import { classes, h } from "../dom.js";
import { count, duration, gist, words } from "../format.js";
import { isRecord } from "../json.js";
import { icon, statusIcon } from "../parts/icons.js";
import { isHandedBack } from "../run/endings.js";
import { childrenOf, inputOf, removedBy, titleOf, walk } from "../run/plans.js";
import { toolNamed } from "../service.js";
import { Canvas, placed } from "./canvas.js";
import { layOut } from "./layout.js";

const BADGES = { added: "new", changed: "changed", removed: "removed" };

export class PlanGraph {
  #canvas = new Canvas();
  #folded = new Map();
  #chosen = new Map();
  /** Each item's last description, with what it was made from. Most are the same next time. */
  #drawn = new Map();
  #layout = {};
  #onSelect;

  constructor(onSelect = () => {}) {
    this.#onSelect = onSelect;
  }

  /** Unfold whatever hides a step, and scroll to it. */
  reveal(run, path) {
    for (const mark of path.matchAll(/(?:\[(\d+)\])?\.|$/g)) {
      const outer = path.slice(0, mark.index);
      if (mark[0]) this.#folded.set(outer, false);
      if (mark[1]) this.#chosen.set(outer, Number(mark[1]));
      const [, prefix, id] = /^(.*?)([^.]*)$/.exec(outer);
      for (const other of run.steps.keys()) {
        const inside = other.startsWith(prefix) ? childrenOf(run.definition(other) ?? {}) : [];
        if ([...walk(inside)].some((step) => step.id === id)) this.#folded.set(other, false);
      }
    }
    this.#layout = {};
    this.#canvas.reveal();
  }

  /** `plan` is one of the run's `plans`. The steps that it removed stay in view, struck out. */
  view(run, plan, selected) {
    const { room } = this.#canvas;
    const inputs = [plan, run.seq, room];
    if (!inputs.every((input, index) => input === this.#layout.inputs?.[index])) {
      const view = { folded: this.#folded, chosen: this.#chosen, room };
      this.#layout = { inputs, ...layOut(run, [...plan.steps, ...removedBy(plan)], view) };
    }
    const { items, edges, captions } = this.#layout;
    const needed = new Set(selected ? run.needs(selected) : []);
    const entry = items.find((item) => item.path === selected) ?? items[0];
    const drawn = items.map((item) =>
      this.#item(run, item, {
        isSelected: item.path === selected,
        isNeeded: needed.has(item.path),
        isEntry: item === entry,
        change: plan.changes.get(item.step.id)?.change,
      }),
    );
    const lines = edges.map((edge) => line(run, edge, [edge.from, edge.to].includes(selected)));
    const texts = captions.map((one) => h("span.caption", { style: placed(one) }, one.text));
    return this.#canvas.view("Plan", this.#layout, lines, drawn, texts);
  }

  #item(run, item, marks) {
    const result = run.shown(item.path);
    if (item.shape === "frame") return this.#frame(run, item, marks);
    const clock = item.shape === "card" && result.status === "running" && now();
    const from = [
      item.step,
      item.shape,
      item.x,
      item.y,
      item.width,
      result.status,
      result.attempts.length,
      clock,
    ];
    from.push(result.isRepair, result.args, result.end, ...Object.values(marks));
    const last = this.#drawn.get(item.path);
    if (last?.from.every((input, index) => input === from[index])) return last.view;
    const view = h(
      `button.${item.shape}`,
      { ...this.#opener(item, result, marks), key: item.path, style: placed(item) },
      item.shape === "card" ? card(item.step, result, marks) : chip(item.step, result),
    );
    this.#drawn.set(item.path, { from, view });
    return view;
  }

  #opener({ path }, { status }, { isSelected, isNeeded, isEntry, change }) {
    return {
      type: "button",
      class: classes({ needed: isNeeded, [change]: change }),
      "data-step": path,
      "data-status": status,
      "aria-description": words(status),
      "aria-current": isSelected,
      tabindex: isEntry ? 0 : -1,
      onclick: () => this.#onSelect(path),
    };
  }

  #frame(run, item, marks) {
    const { step, path, isFolded = false, pips } = item;
    const result = run.shown(path);
    const change = (choices, value) => () => {
      choices.set(path, value);
      this.#layout = {};
    };
    const pip = ({ index, status, isShown }) =>
      h("button.pip", {
        type: "button",
        title: `${path}[${index}]: ${words(status)}`,
        "data-status": status,
        "aria-pressed": isShown,
        tabindex: -1,
        onclick: change(this.#chosen, index),
      });
    const rounds = run.iterations.get(path)?.length;
    return h(
      "div.frame",
      { key: path, style: placed(item), "data-status": result.status },
      h(
        "button.frame-head",
        this.#opener(item, result, marks),
        statusIcon(result.status),
        h("b", titleOf(step)),
        h("span.given", gist(inputOf(step)) || step.description),
        h("span.id", rounds ? `${step.id} × ${rounds}` : step.id),
        badge(step, result, marks),
      ),
      h(
        "button.fold",
        {
          type: "button",
          "aria-label": `Steps of ${path}`,
          "aria-expanded": !isFolded,
          tabindex: -1,
          onclick: change(this.#folded, !isFolded),
        },
        icon("down"),
      ),
      pips && h("div.pips", pips.map(pip)),
    );
  }
}

function card(step, result, marks) {
  const { status, start, end, attempts } = result;
  const outcome =
    status === "completed" ? gist(news(result)) : (result.error?.message ?? result.reason);
  const retry = attempts.length > 1 && count(attempts.length, "attempt");
  const state = isHandedBack(status)
    ? `${words(status)}: ${gist(outcome)}`
    : { waiting: "needs you", running: retry || "running" }[status];
  return [
    h("span.line", statusIcon(status), h("b", titleOf(step)), h("span.id", step.id)),
    h("span.given", gist(result.args ?? inputOf(step))),
    h(
      "span.line.outcome",
      h("span", state ?? gist(outcome ?? step.description ?? "")),
      start && status !== "waiting" && h("time", duration((end ?? now()) - start)),
    ),
    badge(step, result, marks),
  ];
}

/** A step's output without the fields that only repeat its arguments. */
function news({ args, output }) {
  if (!isRecord(output)) return output;
  return Object.fromEntries(
    Object.entries(output).filter(([name, value]) => args?.[name] !== value),
  );
}

const chip = (step, { status }) => [statusIcon(status), h("b", step.id), h("span", titleOf(step))];

function badge(step, { isRepair }, { change }) {
  const writes = toolNamed(step.tool)?.effect === "write";
  const tags = [
    change && [change, BADGES[change]],
    isRepair && ["changed", "repair"],
    writes && ["write", "writes"],
  ];
  const shown = tags.filter(Boolean).map(([kind, text]) => h("span.tag", { class: kind }, text));
  return shown.length > 0 && h("span.badges", shown);
}

function line(run, { from, to, points }, isSelected) {
  const pieces = points.map(([x, y], index) => {
    if (!index) return `M${x} ${y}`;
    const [lastX, lastY] = points[index - 1];
    const middle = (y + lastY) / 2;
    return `C${lastX} ${middle} ${x} ${middle - 3} ${x} ${y}`;
  });
  const [x, y] = points.at(-1);
  return h(
    "g",
    {
      key: `${from} ${to}`,
      class: isSelected ? "selected" : "",
      "data-status": run.shown(to).status,
    },
    h("path", { d: pieces.join("") }),
    h("circle", { cx: x, cy: y - 1, r: 3 }),
  );
}
