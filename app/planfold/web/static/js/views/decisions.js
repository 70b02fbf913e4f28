// What a run asks of a person: a plan or a write to approve, a question, an unknown outcome.

import { call, get, runPath } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { parse } from "../json.js";
import { Task, bound, button, field, focused, submitOnModifiedEnter } from "../parts/controls.js";
import { Fields } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { valueView } from "../parts/value.js";
import { walk } from "../run/plans.js";
import { toolNamed } from "../service.js";
import { editPlan } from "./plan-editor.js";
import { earlierWrite } from "./writes.js";

const MOST_SHOWN = 5;
const HEADINGS = {
  plan: "Run this plan?",
  tool: "Allow this write?",
  question: "A question for you",
  unknown_outcome: "Did this take effect?",
};
// The decisions that come with words: the label of the field, and of the button that sends it.
const WORDED = {
  reject: ["Reason, if you want to give one", "Confirm rejection"],
  revise: ["What should change?", "Send to the planner"],
  answer: ["Your answer", "Send"],
};

export class Decisions {
  #cards = new Map();

  view(run, stepLink) {
    const open = [...run.requests.values()];
    const cards = open.slice(0, MOST_SHOWN).map((request) => {
      const { request_id: id } = request;
      if (!this.#cards.has(id)) this.#cards.set(id, new Card(run, request));
      return this.#cards.get(id).view(stepLink);
    });
    const later = open.length - cards.length;
    return (
      open.length > 0 &&
      h("div.decisions", cards, later > 0 && h("p.empty", `${later} more after these.`))
    );
  }
}

class Card {
  #task = new Task();
  #draft = { text: "" };
  #isSent = false;
  /** The decision whose form is open. */
  #mode;
  #fields;

  constructor(run, request) {
    Object.assign(this, { run, request });
    this.#mode = request.kind === "question" ? "answer" : null;
    if (request.truncated) this.#task.run(() => this.#fetchWhole());
  }

  /** An event cuts long arguments, and nobody should approve what they cannot see. */
  async #fetchWhole() {
    const { waiting_for: open } = await get(runPath(this.run.id));
    this.request = open.find((one) => one.request_id === this.request.request_id) ?? this.request;
  }

  async #send(decision, value) {
    const { request_id } = this.request;
    await call("POST", `${runPath(this.run.id)}/resume`, { request_id, decision, value });
    this.#isSent = true;
  }

  #value() {
    const { text } = this.#draft;
    if (this.#mode === "edit") return this.#fields.values();
    if (this.request.kind !== "unknown_outcome" || this.#mode !== "answer")
      return text || undefined;
    try {
      return parse(text);
    } catch {
      return text;
    }
  }

  view(stepLink) {
    const { request_id, kind, step_id, question, tool, args, plan } = this.request;
    const { repeats, stands_in_for: unmade } = this.request;
    const heading = repeats ? "Write this again?" : (HEADINGS[kind] ?? "A decision for you");
    const onsubmit = () => this.#task.run(() => this.#send(this.#mode, this.#value()));
    return h(
      "form.decision",
      { key: request_id, "aria-label": heading, onsubmit, onkeydown: submitOnModifiedEnter },
      h("header", icon("person"), h("h2", heading), step_id && stepLink(step_id)),
      plan ? h("p", sizeOf(plan)) : kind !== "tool" && h("p", question),
      tool && h("b.tool", tool),
      tool && this.#mode !== "edit" && valueView(args, { isWhole: true }),
      repeats && earlierWrite("It may repeat this write", repeats, stepLink),
      unmade && earlierWrite("It would take the place of this write", unmade, stepLink),
      h("fieldset", { disabled: this.#isSent }, this.#mode ? this.#form() : this.#choices()),
      this.#task.view(),
    );
  }

  #enter(mode) {
    return () => {
      [this.#mode, this.#task.error, this.#draft.text] = [mode, null, ""];
    };
  }

  #edit() {
    const { plan, tool, args } = this.request;
    if (plan) {
      const submit = (edited) => this.#send("edit", edited);
      return editPlan({ title: "Edit the plan", action: "Run the edited plan", plan, submit });
    }
    this.#fields = new Fields(args, toolNamed(tool)?.parameters.properties);
    return this.#enter("edit")();
  }

  #choices() {
    const { kind, decisions, truncated, repeats } = this.request;
    if (truncated) {
      const load = () => this.#task.run(() => this.#fetchWhole());
      return h("div.actions", button("Load the whole arguments", load));
    }
    // The second click of a double click would land on the next request, which has moved up.
    const approve = ({ detail: clicks }) =>
      clicks < 2 && this.#task.run(() => this.#send("approve"));
    const isInDoubt = kind === "unknown_outcome";
    const choices = {
      approve: button(isInDoubt ? "Run it again" : "Approve", approve, {
        look: isInDoubt || repeats ? "" : "primary",
      }),
      edit: button("Edit", () => this.#edit()),
      // A run without a goal has no planner.
      revise: this.run.goal && button("Ask for changes", this.#enter("revise")),
      answer: button(isInDoubt ? "Give its result" : "Answer", this.#enter("answer")),
      reject: button("Reject", this.#enter("reject")),
    };
    return h(
      "div.actions",
      Object.keys(choices)
        .filter((name) => decisions.includes(name))
        .map((name) => choices[name]),
    );
  }

  #form() {
    const mode = this.#mode;
    const [label, action] = WORDED[mode] ?? [null, "Approve as edited"];
    const isQuestion = this.request.kind === "question";
    const isFirstView = isQuestion && mode === "answer";
    // A question that has just come must not take the focus from what one is doing.
    const text = {
      ...bound(this.#draft, "text"),
      ...(isFirstView ? {} : focused),
      rows: 2,
      required: mode !== "reject",
    };
    const edit = { mounted: (element) => element.querySelector("textarea")?.focus() };
    return [
      label
        ? h("div", { key: mode }, field(label, h("textarea", text)))
        : h("div", edit, this.#fields.view()),
      h(
        "div.actions",
        { key: mode },
        button(action, null, { look: mode === "reject" ? "danger" : "primary" }),
        isFirstView
          ? button("Decline", this.#enter("reject"))
          : button("Back", this.#enter(isQuestion ? "answer" : null)),
      ),
    ];
  }
}

function sizeOf(plan) {
  const steps = [...walk(plan.steps, { intoLoops: true })];
  const writers = new Set(
    steps.map(({ tool }) => tool).filter((tool) => toolNamed(tool)?.effect === "write"),
  );
  const isOpenEnded = steps.some(({ kind }) => kind === "agent" || kind === "subtask");
  return [
    `It has ${count(steps.length, "step")}.`,
    writers.size > 0 && `Approving it also approves its calls of ${[...writers].join(", ")}.`,
    isOpenEnded && "Some steps choose their own calls.",
  ]
    .filter(Boolean)
    .join(" ");
}
