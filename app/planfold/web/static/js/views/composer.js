// The form that starts a run. It sends only what it shows, and never widens an agent.

import { classes, h } from "../dom.js";
import { count, gist, words } from "../format.js";
import { checkedName } from "../names.js";
import { Task, bound, button, field, select, submitOnModifiedEnter } from "../parts/controls.js";
import { Fields } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { go } from "../route.js";
import { hasModel, service, startRun } from "../service.js";
import { Attachments } from "./attachments.js";

export const APPROVALS = [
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

// The fields of a request that have a control of their own, in the form and under More.
const CHOICES = ["goal", "agent", "strategy", "approve"];
const MORE = ["context", "instructions", "success_criteria", "memory", "judge"];

export class Composer {
  #task = new Task();
  #isMessage;
  #draft;
  /** The names of the tools that are ticked, or null for all. */
  #tools;
  #limits;
  #optionsByStrategy;
  /** What an earlier run was given that has no control of its own. */
  #others;
  #panel;
  #attachments = new Attachments(() => this.#tickFileTools());
  /** Whether the run will have files from its thread. */
  inheritsFiles = false;

  constructor({ isMessage = false } = {}) {
    this.#isMessage = isMessage;
    this.fill({});
  }

  /** Start over from a request. */
  fill({ files, ...request }) {
    this.#attachments.fill(files);
    this.#choose(request);
  }

  #choose({ tools = null, limits = {}, options, ...request }) {
    const hasControl = ([name, value]) =>
      [...CHOICES, ...MORE].includes(name) && typeof value === "string";
    const fields = Object.entries(request);
    this.#draft = Object.fromEntries(fields.filter(hasControl));
    const others = Object.fromEntries(fields.filter((one) => !hasControl(one)));
    this.#others = new Fields(others, {}, { isBlankLeftOut: true });
    [this.#tools, this.#limits, this.#panel] = [tools, new Fields(limits, LIMITS), null];
    this.#optionsByStrategy = new Map();
    if (options) this.#options(this.#settled().strategy, options);
  }

  suggest(goal) {
    this.#draft.goal = goal;
  }

  #tickFileTools() {
    const isNew = ({ name }) => !service.tools.some((tool) => tool.name === name);
    const added = service.toolsWithFiles.filter(isNew).map(({ name }) => name);
    this.#tools &&= [...new Set([...this.#tools, ...added])];
  }

  /** The choices as they will hold: the person's where the agent allows them, or else its own. */
  #settled(keptAgent) {
    const draft = this.#draft;
    const name = draft.agent || keptAgent;
    const agent = service.agents.find((one) => one.name === name) ?? {};
    const approvals = APPROVALS.filter(([one]) => AS_STRICT[agent.approve]?.includes(one) ?? true);
    // The service does not list every tool, such as that of a run's memory.
    const hasFiles = this.inheritsFiles || !this.#attachments.isEmpty;
    const listed = (hasFiles ? service.toolsWithFiles : service.tools).map((tool) => tool.name);
    const isForFiles = (name) => service.toolsWithFiles.some((tool) => tool.name === name);
    const known = new Set([...listed, ...(this.#tools ?? []).filter((one) => !isForFiles(one))]);
    const offered = [...known].filter((tool) => agent.tools?.includes(tool) ?? true);
    const chosen = {
      agent: name,
      strategy: agent.strategy ? null : draft.strategy,
      approve: approvals.find(([one]) => one === draft.approve)?.[0],
      tools: this.#tools?.filter((tool) => offered.includes(tool)),
    };
    const strategyName = agent.strategy ?? chosen.strategy ?? "plan_execute";
    const strategy = service.strategies.find((one) => one.name === strategyName);
    return { agent, approvals, offered, chosen, strategy };
  }

  #options({ name, options }, values = {}) {
    if (!this.#optionsByStrategy.has(name)) {
      this.#optionsByStrategy.set(
        name,
        new Fields(values, options.properties, { isBlankLeftOut: true }),
      );
    }
    return this.#optionsByStrategy.get(name);
  }

  async #submit(start, keptAgent) {
    const files = await this.#attachments.ids();
    const draft = this.#draft;
    const { chosen, strategy } = this.#settled(keptAgent);
    const { goal } = draft;
    const memory = draft.memory?.trim() && checkedName(draft.memory, "memory");
    const given = Object.entries({ ...draft, ...chosen, memory }).filter(([, one]) => isSaid(one));
    if (!isSaid(goal)) throw new Error("There is nothing to send yet.");
    await start({
      ...this.#others.values(),
      ...Object.fromEntries(given),
      options: this.#options(strategy).values(),
      limits: this.#limits.values(),
      ...(files.length && { files }),
    });
    this.#attachments.handOver(files);
    // A conversation keeps its choices, and any next message that has been begun.
    if (!this.#isMessage) this.fill({});
    else if (draft.goal === goal) draft.goal = "";
  }

  /** All that will be sent from a drawer that is shut. */
  #shutAway({ offered, chosen, strategy }) {
    const leftOut = offered.filter((tool) => chosen.tools && !chosen.tools.includes(tool));
    const more = [
      ...MORE.map((name) => [name, this.#draft[name]]).filter(([, text]) => isSaid(text)),
      ...[this.#others, this.#options(strategy), this.#limits].flatMap((fields) => fields.filled),
    ];
    const [word, tools] =
      chosen.tools?.length > 0 && leftOut.length > chosen.tools.length
        ? ["only", chosen.tools]
        : ["without", leftOut];
    const tags = [
      ...(this.#panel !== "tools" && leftOut.length ? [[word, tools.join(", ")]] : []),
      ...(this.#panel === "more" ? [] : more),
    ];
    const tag = ([name, text]) => h("li", h("b", words(name)), " ", gist(text, 80));
    const clear = () => {
      const kept = CHOICES.map((name) => [name, this.#draft[name]]);
      this.#choose(Object.fromEntries(kept.filter(([, value]) => value)));
    };
    return (
      tags.length > 0 &&
      h(
        "div.also",
        h("ul", { "aria-label": "Also sent" }, tags.map(tag)),
        button("Clear these", clear, { look: "quiet" }),
      )
    );
  }

  /** In a thread, `keptAgent` holds until another is chosen, and `isHeld` while a run is open. */
  view({ start = startRun, keptAgent, isHeld = false } = {}) {
    const [draft, isMessage] = [this.#draft, this.#isMessage];
    const settled = this.#settled(keptAgent);
    const { agent, approvals, offered, chosen, strategy } = settled;
    const onsubmit = () => isHeld || this.#task.run(() => this.#submit(start, keptAgent));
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
      // One that is gone still shows, and the service will say so.
      ...(chosen.agent ? [[chosen.agent, chosen.agent]] : []),
    ]);
    const strategies = named(agent.strategy ? [strategy] : service.strategies);
    const someOf = chosen.tools ? `${chosen.tools.length} of ` : "";
    return h(
      "form.composer",
      {
        onsubmit,
        onkeydown: submitOnModifiedEnter,
        class: classes({ dropping: this.#attachments.isDraggedOver }),
        ...this.#attachments.dropZone,
      },
      h(
        "div.panel",
        h("textarea.goal", goal),
        this.#attachments.listView(),
        h(
          "div.choices",
          this.#attachments.pickerView(),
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
        this.#panel === "tools" &&
          h(
            "div.drawer.tools",
            offered.map((name) => this.#toolChoice(name, offered)),
          ),
        this.#panel === "more" &&
          h(
            "div.drawer",
            moreFields(draft),
            this.#others.view(),
            this.#options(strategy).view(),
            this.#limits.view(),
          ),
        this.#shutAway(settled),
      ),
      !isMessage && h("p.hint", agent.description || strategy.description),
      this.#attachments.refusalsView(),
      this.#task.view(),
    );
  }

  #toolChoice(name, offered) {
    const { description, effect } = service.toolsWithFiles.find((one) => one.name === name) ?? {};
    const oninput = ({ target }) => {
      const others = (this.#tools ?? offered).filter((tool) => tool !== name);
      const ticked = target.checked ? [...others, name] : others;
      this.#tools = offered.every((tool) => ticked.includes(tool)) ? null : ticked;
    };
    const checked = this.#tools?.includes(name) ?? true;
    return h(
      "label.check",
      { title: description },
      h("input", { type: "checkbox", checked, oninput }),
      h("code", name),
      effect === "write" && h("span.tag.write", "writes"),
      h("small", description),
    );
  }
}

const isSaid = (value) => (typeof value === "string" ? value.trim() !== "" : value != null);

/** The first page's. What is typed stays while one looks at other pages. */
export const homeComposer = new Composer();

export function composeAgain(request) {
  homeComposer.fill(request);
  go("#/");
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
