// A plan that waits for approval, spelt out from its request, so that its card stands by itself.

import { call } from "../api.js";
import { h, redraw } from "../dom.js";
import { count } from "../format.js";
import { isSame } from "../json.js";
import { exactly } from "../parts/value.js";
import { requestOf } from "../run/given.js";
import { inputOf, titleOf, walk } from "../run/plans.js";
import { toolNamed } from "../service.js";
import { defaultsView, flowView } from "./call-notes.js";

const BLOCKS = { steps: null, then: "then", else: "or else" };

const writes = (step) => toolNamed(step.tool)?.effect === "write";

export class PlanReview {
  /** The run's request, once it is known. */
  within = null;
  #flows = [];
  #steps;

  constructor(run, plan) {
    const isDone = (step) => run.steps.get(step.id)?.status === "completed";
    this.#steps = [
      h("p", sizeOf(plan)),
      h("div.planned", { tabindex: 0 }, listOf(plan.steps, isDone)),
    ];
    // Without these notes the plan can still be read, and such a write asks again anyway.
    this.#findFlows(run.id, plan).then(redraw, () => {});
  }

  async #findFlows(runId, plan) {
    this.within = await requestOf(runId);
    this.#flows = (await call("POST", "plans/validate", { ...this.within, plan })).flows;
  }

  view() {
    return [
      this.#steps,
      this.within?.params && h("p.note", "With ", exactly(this.within.params)),
      this.#flows.map(flowView),
    ];
  }
}

function listOf(steps, isDone) {
  const item = (step) =>
    h(
      "li",
      h(
        "div.line",
        h("b", titleOf(step)),
        h("small", step.id),
        isDone(step) ? h("span.tag", "done") : writes(step) && h("span.tag.write", "writes"),
      ),
      !isSame(inputOf(step) ?? {}, {}) && exactly(inputOf(step), Infinity),
      writes(step) && defaultsView(step.tool, step.args),
      Object.entries(BLOCKS).map(
        ([block, label]) =>
          step[block]?.length > 0 && [label && h("small", label), listOf(step[block], isDone)],
      ),
    );
  return h("ol", steps.map(item));
}

function sizeOf(plan) {
  const steps = [...walk(plan.steps, { intoLoops: true })];
  const writers = new Set(steps.filter(writes).map(({ tool }) => tool));
  const isOpenEnded = steps.some(({ kind }) => kind === "agent" || kind === "subtask");
  return [
    `It has ${count(steps.length, "step")}.`,
    writers.size > 0 && `Approving it also approves its calls of ${[...writers].join(", ")}.`,
    isOpenEnded && "Some steps choose their own calls.",
  ]
    .filter(Boolean)
    .join(" ");
}
