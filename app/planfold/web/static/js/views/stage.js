// The middle of a run's page: a preview, the graph, the tree, the model calls or the request.

import { h } from "../dom.js";
import { PlanGraph } from "../graph/plan-graph.js";
import { SearchTree } from "../graph/search-tree.js";
import { holds } from "../json.js";
import { iconButton, searchBox } from "../parts/controls.js";
import { statusIcon } from "../parts/icons.js";
import { removedBy, walk } from "../run/plans.js";
import { cardOf } from "./decisions.js";
import { ModelCalls } from "./model-calls.js";
import { requestView } from "./run-request.js";

// The states of steps and outcomes of writes that are worth jumping between, with their icons.
const NOTABLE = {
  waiting: "waiting",
  failed: "failed",
  unknown: "partial",
  rejected: "cancelled",
  denied: "cancelled",
  running: "running",
};
const LEAST_FOR_SEARCH = 20;

export class Stage {
  #tree = new SearchTree();
  #modelCalls = new ModelCalls();
  #graph;
  #tab = null;
  /** The id of the last request, for a preview or a plan, that came to the front. */
  #fronted;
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
    if (this.#tab !== "Preview") this.#tab = "Plan";
    this.#graph.reveal(run, path);
  }

  /** Whether the tab is one that needs the whole height. */
  get isTall() {
    const isPreviewing = this.#tab === "Preview" && Boolean(this.page.run.preview);
    return isPreviewing || this.#tab === "Model calls" || this.#tab === "Request";
  }

  /** The number of the plan that is drawn, if that is not the latest. */
  get earlierVersion() {
    return this.#version;
  }

  showLatest = () => ([this.#tab, this.#version] = ["Plan", null]);

  view(stepLink, writes) {
    const { run, step, node, request } = this.page;
    const { preview } = run;
    const asked = preview ?? [...run.requests.values()].find(({ kind }) => kind === "plan");
    if (asked && asked.request_id !== this.#fronted) {
      this.#fronted = asked.request_id;
      [this.#tab, this.#version] = [preview ? "Preview" : "Plan", null];
    }
    const tabs = [
      preview && "Preview",
      run.nodes.size && "Tree",
      "Plan",
      run.modelCalls.length && "Model calls",
      request && "Request",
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
    if (tab === "Preview") drawing = cardOf(run, preview).view({ stepLink });
    else if (tab === "Request") drawing = requestView(request);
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
        tab === "Plan" && [this.#versions(), this.#jumps(writes)],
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

  #jumps(writes) {
    const { run, step: selected } = this.page;
    const steps = [...run.steps.values()];
    const next = (found) => {
      const at = found.findIndex((step) => step.path === selected);
      if (found.length) this.page.open(found[(at + 1) % found.length].path);
    };
    const outcomes = new Map(writes.map((write) => [write.step_id, write.outcome]));
    const stateOf = ({ path, status }) =>
      status === "failed" && outcomes.get(path) in NOTABLE ? outcomes.get(path) : status;
    const leaves = steps.filter((step) => !holdsSteps(step));
    const byState = Map.groupBy(leaves, stateOf);
    const jump = ([state, look]) => {
      const found = byState.get(state);
      const props = {
        type: "button",
        key: state,
        title: "Go to the next",
        onclick: () => next(found),
      };
      return found && h("button.jump", props, statusIcon(look), `${found.length} ${state}`);
    };
    const wanted = () => this.#search.text.trim().toLowerCase();
    const isFound = ({ path, args }) => holds([path, run.definition(path)?.tool, args], wanted());
    const matches = () => (wanted() ? steps.filter(isFound) : []);
    return h(
      "div.jumps",
      Object.entries(NOTABLE).map(jump),
      steps.length >= LEAST_FOR_SEARCH &&
        h(
          "form",
          { onsubmit: () => next(matches()) },
          wanted() && h("small", `${matches().length} found`),
          searchBox(this.#search, "Find a step"),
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
