// The middle of a run's page: a preview, the graph, the tree or the model calls.

import { h } from "../dom.js";
import { PlanGraph } from "../graph/plan-graph.js";
import { SearchTree } from "../graph/search-tree.js";
import { bound, iconButton } from "../parts/controls.js";
import { statusIcon } from "../parts/icons.js";
import { removedBy, walk } from "../run/plans.js";
import { decisionView } from "./decisions.js";
import { ModelCalls } from "./model-calls.js";

// The states worth jumping between, in the order in which they are listed.
const NOTABLE = ["waiting", "failed", "running"];
const LEAST_FOR_SEARCH = 20;

export class Stage {
  #tree = new SearchTree();
  #modelCalls = new ModelCalls();
  #graph;
  #tab = null;
  /** The id of the last preview that came to the front. */
  #previewed;
  /** The number of the plan that is shown, or null for the latest. */
  #version = null;
  #search = { text: "" };

  /** `page` has the `run`, the selected `step` and `node`, and the means to select others. */
  constructor(page) {
    this.page = page;
    this.#graph = new PlanGraph((path) => page.select(path));
  }

  /** Bring a step into view, in the last plan that had it. */
  reveal(path) {
    const { run } = this.page;
    const [id] = path.split(/[.[]/);
    const last = run.plans.findLastIndex(({ steps }) => [...walk(steps)].some((s) => s.id === id));
    const isStruckOut = removedBy(run.plans.at(-1)).some((step) => step.id === path);
    const isInLatest = isStruckOut || last < 0 || last === run.plans.length - 1;
    this.#version = isInLatest ? null : last + 1;
    if (!this.isPreviewing) this.#tab = "Plan";
    this.#graph.reveal(run, path);
  }

  get isPreviewing() {
    return this.#tab === "Preview" && Boolean(this.page.run.preview);
  }

  view(stepLink) {
    const { run, step, node } = this.page;
    const { preview } = run;
    if (preview && preview.request_id !== this.#previewed) {
      [this.#tab, this.#previewed] = ["Preview", preview.request_id];
    }
    const tabs = [
      preview && "Preview",
      run.nodes.size && "Tree",
      "Plan",
      run.modelCalls.length && "Model calls",
    ].filter(Boolean);
    const usual = isAboutItsTree(run) ? "Tree" : "Plan";
    const tab = tabs.includes(this.#tab) ? this.#tab : usual;
    const plan = run.plans[(this.#version ?? run.plans.length) - 1];
    const choose = (name) =>
      h(
        "button.tab",
        { type: "button", "aria-pressed": name === tab, onclick: () => (this.#tab = name) },
        name === "Preview" && statusIcon("waiting"),
        name,
      );
    let drawing;
    if (tab === "Preview") drawing = decisionView(run, preview, stepLink);
    else if (tab === "Model calls") drawing = this.#modelCalls.view(run, stepLink);
    else if (tab === "Tree") drawing = this.#tree.view(run, node, (id) => this.page.selectNode(id));
    else if (plan?.steps.length || plan?.changes.size) drawing = this.#graph.view(run, plan, step);
    else
      drawing = h("div.canvas.blank", !run.ending && statusIcon("running"), h("p", blankText(run)));
    return h(
      "section.stage",
      { "aria-label": "Graph" },
      h(
        "header",
        tabs.length > 1 ? h("div.tabs", tabs.map(choose)) : h("h2", "Plan"),
        tab === "Plan" && [this.#versions(), this.#jumps()],
      ),
      drawing,
    );
  }

  #versions() {
    const total = this.page.run.plans.length;
    const shown = this.#version ?? total;
    const move = (symbol, label, to) => {
      const isPossible = to >= 1 && to <= total;
      const onclick = () => isPossible && (this.#version = to === total ? null : to);
      return iconButton(symbol, label, onclick, { "aria-disabled": !isPossible });
    };
    return (
      total > 1 &&
      h(
        "div.versions",
        move("back", "Earlier version", shown - 1),
        `version ${shown} of ${total}`,
        move("next", "Later version", shown + 1),
      )
    );
  }

  #jumps() {
    const { run, step: selected } = this.page;
    const steps = [...run.steps.values()];
    const next = (found) => {
      const at = found.findIndex((step) => step.path === selected);
      if (found.length) this.page.open(found[(at + 1) % found.length].path);
    };
    const jump = (status) => {
      const found = steps.filter((step) => step.status === status && !holdsSteps(step));
      const props = {
        type: "button",
        key: status,
        title: "Go to the next",
        onclick: () => next(found),
      };
      return (
        found.length > 0 && h("button.jump", props, statusIcon(status), `${found.length} ${status}`)
      );
    };
    const wanted = () => this.#search.text.trim().toLowerCase();
    const holds = ({ path }) =>
      `${path} ${run.definition(path)?.tool ?? ""}`.toLowerCase().includes(wanted());
    const matches = () => (wanted() ? steps.filter(holds) : []);
    const search = {
      ...bound(this.#search, "text"),
      type: "search",
      placeholder: "Find a step",
      "aria-label": "Find a step",
    };
    return h(
      "div.jumps",
      NOTABLE.map(jump),
      steps.length >= LEAST_FOR_SEARCH &&
        h(
          "form",
          { onsubmit: () => next(matches()) },
          wanted() && h("small", `${matches().length} found`),
          h("input", search),
        ),
    );
  }
}

/** A search that has settled on a plan, and not on an answer, gives way to that plan. */
function isAboutItsTree({ nodes, selection, steps, requests }) {
  const hasChosenPlan =
    selection?.is_final && steps.size && !nodes.get(selection.node_ids[0])?.is_final;
  return nodes.size > 0 && !hasChosenPlan && !requests.size;
}

/** Such a step only passes on the state of those inside it, unless it failed by itself. */
function holdsSteps({ kind = "tool", error }) {
  const isHolder = !["tool", "llm", "agent", "ask"].includes(kind);
  return isHolder && (!error || error.code.startsWith("inner_step"));
}

function blankText({ status, plans, ending }) {
  if (status === "queued") return "Waiting for a worker…";
  if (!ending) return plans.length ? "Thinking…" : "Writing the plan…";
  return plans.length ? "This run took no steps." : "The run ended before it had a plan.";
}
