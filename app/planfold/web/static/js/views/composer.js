// The form that starts a run. What is typed stays while one looks at other pages.

import { h } from "../dom.js";
import { count } from "../format.js";
import { Task, bound, button, field, select, submitOnModifiedEnter } from "../parts/controls.js";
import { Fields } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { go } from "../route.js";
import { hasModel, service, startRun } from "../service.js";

const APPROVALS = [
  ["writes", "Ask before writes"],
  ["preview", "Preview all writes"],
  ["plan", "Show the plan first"],
  ["none", "Never ask"],
];
const JUDGES = [
  ["auto", "A model, when in doubt"],
  ["rules", "Rules only"],
  ["every_step", "A model, after every step"],
];
const LIMITS = {
  max_model_calls: { description: "Retries count." },
  max_steps: { description: "Each round of a loop counts." },
  max_seconds: { description: "Waiting for you is not counted." },
  max_cost_usd: { description: "Needs the model's price." },
};

const draft = { goal: "", strategy: "plan_execute", approve: "writes", judge: "auto" };
const leftOut = new Set();
const limits = new Fields({}, LIMITS);
const optionsByStrategy = new Map();
const task = new Task();
let panel = null;

/** Go to the form, with these fields of the request filled in. */
export function compose(fields) {
  Object.assign(draft, fields);
  go("#/");
  document.querySelector(".goal")?.focus();
}

const chosenStrategy = () => service.strategies.find(({ name }) => name === draft.strategy);
const chosenTools = () =>
  service.tools.map(({ name }) => name).filter((name) => !leftOut.has(name));

function options() {
  if (!optionsByStrategy.has(draft.strategy)) {
    optionsByStrategy.set(draft.strategy, new Fields({}, chosenStrategy()?.options.properties));
  }
  return optionsByStrategy.get(draft.strategy);
}

async function start() {
  await startRun({
    ...Object.fromEntries(Object.entries(draft).filter(([, value]) => value)),
    tools: leftOut.size ? chosenTools() : undefined,
    options: options().values(),
    limits: limits.values(),
  });
  draft.goal = "";
}

export function composerView() {
  const opener = (name, text) => {
    const onclick = () => (panel = panel === name ? null : name);
    return h(
      "button.opener",
      { type: "button", "aria-expanded": panel === name, onclick },
      text,
      icon("down"),
    );
  };
  const goal = {
    ...bound(draft, "goal"),
    "aria-label": "Goal",
    placeholder: hasModel() ? "Describe the goal" : "A goal needs a model",
    required: true,
    rows: 3,
    // On a phone, focus would raise the keyboard over the suggestions.
    mounted: (element) => matchMedia("(hover: hover)").matches && element.focus(),
  };
  const strategies = service.strategies.map(({ name }) => [name, name]);
  return h(
    "form.composer",
    { onsubmit: () => task.run(start), onkeydown: submitOnModifiedEnter },
    h(
      "div.panel",
      h("textarea.goal", goal),
      h(
        "div.choices",
        select({ ...bound(draft, "strategy"), "aria-label": "Strategy" }, strategies),
        select({ ...bound(draft, "approve"), "aria-label": "Approval" }, APPROVALS),
        opener(
          "tools",
          (leftOut.size ? `${chosenTools().length} of ` : "") + count(service.tools.length, "tool"),
        ),
        opener("more", "More"),
        button("Run", null, {
          look: "primary",
          symbol: "play",
          title: "Ctrl+Enter",
          "aria-busy": task.isBusy,
        }),
      ),
      panel === "tools" && h("div.drawer.tools", service.tools.map(toolChoice)),
      panel === "more" && h("div.drawer", moreFields(), options().view(), limits.view()),
    ),
    h("p.hint", chosenStrategy()?.description),
    task.view(),
  );
}

function toolChoice({ name, description, effect }) {
  const oninput = () => leftOut.delete(name) || leftOut.add(name);
  return h(
    "label.check",
    { title: description },
    h("input", { type: "checkbox", checked: !leftOut.has(name), oninput }),
    h("code", name),
    effect === "write" && h("span.tag.write", "writes"),
    h("small", description),
  );
}

function moreFields() {
  const text = (name) => h("textarea", { ...bound(draft, name), rows: 1 });
  return h(
    "div.fields",
    field("Context", text("context"), "Facts for the planner."),
    field("Success criteria", text("success_criteria"), "The judge holds the run to them."),
    field(
      "Memory",
      h("input", bound(draft, "memory")),
      "A name under which runs share what they learn.",
    ),
    field("Judge", select(bound(draft, "judge"), JUDGES)),
  );
}
