// The form that starts a run. It sends only what a person chose, and so never widens an agent.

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
// What a request may choose, by its agent's `approve`. Any other agent leaves it all to the request.
const AS_STRICT = { writes: ["writes", "preview"], preview: ["preview"], plan: ["plan"] };
const JUDGES = [
  ["", "A model, when in doubt"],
  ["rules", "Rules only"],
  ["every_step", "A model, after every step"],
];
const LIMITS = {
  max_model_calls: { description: "Retries count." },
  max_steps: { description: "Each round of a loop counts." },
  max_seconds: { description: "Waiting for you is not counted." },
  max_cost_usd: { description: "Needs the model's price." },
};

export class Composer {
  draft = {};
  #leftOut = new Set();
  #limits = new Fields({}, LIMITS);
  #optionsByStrategy = new Map();
  #task = new Task();
  #panel = null;

  /** The choices as they will hold: the person's where the agent allows them, or else its own. */
  #settled(keptAgent) {
    const name = this.draft.agent || keptAgent;
    const agent = service.agents.find((one) => one.name === name) ?? {};
    const approvals = APPROVALS.filter(([one]) => AS_STRICT[agent.approve]?.includes(one) ?? true);
    const offered = service.tools.filter((tool) => agent.tools?.includes(tool.name) ?? true);
    const tools = offered.map((tool) => tool.name).filter((tool) => !this.#leftOut.has(tool));
    const chosen = {
      agent: name,
      strategy: agent.strategy ? null : this.draft.strategy,
      approve: approvals.find(([one]) => one === this.draft.approve)?.[0],
      tools: tools.length < offered.length && tools,
    };
    const strategyName = agent.strategy ?? chosen.strategy ?? "plan_execute";
    const strategy = service.strategies.find((one) => one.name === strategyName);
    return { agent, approvals, offered, chosen, strategy };
  }

  #options({ name, options }) {
    if (!this.#optionsByStrategy.has(name)) {
      this.#optionsByStrategy.set(name, new Fields({}, options.properties));
    }
    return this.#optionsByStrategy.get(name);
  }

  /** In a thread, `keptAgent` holds until another is chosen, and `isHeld` while a run is open. */
  view({ start = startRun, isMessage = false, keptAgent, isHeld = false } = {}) {
    const { draft } = this;
    const { agent, approvals, offered, chosen, strategy } = this.#settled(keptAgent);
    const submit = async () => {
      // Read again, since a choice may have been made after the last draw.
      const { chosen, strategy } = this.#settled(keptAgent);
      const { goal } = draft;
      await start({
        ...Object.fromEntries(Object.entries({ ...draft, ...chosen }).filter(([, value]) => value)),
        options: this.#options(strategy).values(),
        limits: this.#limits.values(),
      });
      if (draft.goal === goal) draft.goal = "";
    };
    const opener = (name, text) => {
      const onclick = () => (this.#panel = this.#panel === name ? null : name);
      const props = { type: "button", "aria-expanded": this.#panel === name, onclick };
      return h("button.opener", props, text, icon("down"));
    };
    const choice = (name, label, value, choices) =>
      select({ ...bound(draft, name), value, "aria-label": label }, choices);
    const prompt = isMessage ? "Write a message" : "Describe the goal";
    const goal = {
      ...bound(draft, "goal"),
      "aria-label": isMessage ? "Message" : "Goal",
      placeholder: hasModel() ? prompt : "A goal needs a model",
      required: true,
      rows: isMessage ? 1 : 3,
      // On a phone, focus would raise the keyboard over the suggestions.
      mounted: (element) => matchMedia("(hover: hover)").matches && element.focus(),
    };
    const named = (things) => things.map(({ name }) => [name, name]);
    const agents = new Map([
      keptAgent ? [keptAgent, keptAgent] : ["", "No agent"],
      ...named(service.agents),
    ]);
    const strategies = named(agent.strategy ? [strategy] : service.strategies);
    const someOf = chosen.tools ? `${chosen.tools.length} of ` : "";
    return h(
      "form.composer",
      { onsubmit: () => isHeld || this.#task.run(submit), onkeydown: submitOnModifiedEnter },
      h(
        "div.panel",
        h("textarea.goal", goal),
        h(
          "div.choices",
          (keptAgent || agents.size > 1) &&
            choice("agent", "Agent", chosen.agent ?? "", [...agents]),
          choice("strategy", "Strategy", strategy.name, strategies),
          choice("approve", "Approval", chosen.approve ?? agent.approve ?? "writes", approvals),
          opener("tools", someOf + count(offered.length, "tool")),
          opener("more", "More"),
          button(isMessage ? "Send" : "Run", null, {
            look: "primary",
            symbol: "play",
            title: isHeld ? "The last run is still open." : "Ctrl+Enter",
            "aria-busy": this.#task.isBusy,
            "aria-disabled": isHeld,
          }),
        ),
        this.#panel === "tools" && h("div.drawer.tools", offered.map(this.#toolChoice)),
        this.#panel === "more" &&
          h("div.drawer", moreFields(draft), this.#options(strategy).view(), this.#limits.view()),
      ),
      !isMessage && h("p.hint", agent.description || strategy.description),
      this.#task.view(),
    );
  }

  #toolChoice = ({ name, description, effect }) => {
    const oninput = () => this.#leftOut.delete(name) || this.#leftOut.add(name);
    return h(
      "label.check",
      { title: description },
      h("input", { type: "checkbox", checked: !this.#leftOut.has(name), oninput }),
      h("code", name),
      effect === "write" && h("span.tag.write", "writes"),
      h("small", description),
    );
  };
}

/** The first page's. What is typed stays while one looks at other pages. */
export const homeComposer = new Composer();

/** Go to the first page's form, with these fields of the request filled in. */
export function compose(fields) {
  Object.assign(homeComposer.draft, fields);
  go("#/");
  document.querySelector(".goal")?.focus();
}

function moreFields(draft) {
  const text = (name) => h("textarea", { ...bound(draft, name), rows: 1 });
  return h(
    "div.fields",
    field("Context", text("context"), "Facts for the planner."),
    field("Instructions", text("instructions"), "Rules and tone, for every model call."),
    field("Success criteria", text("success_criteria"), "The judge holds the run to them."),
    field(
      "Memory",
      h("input", bound(draft, "memory")),
      "A name under which runs share what they learn.",
    ),
    field("Judge", select(bound(draft, "judge"), JUDGES)),
  );
}
