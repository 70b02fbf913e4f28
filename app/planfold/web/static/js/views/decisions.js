// What a run asks of a person: a plan, a write or a preview to approve, a question, an unknown outcome.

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
import { notesView } from "./call-notes.js";
import { editPlan } from "./plan-editor.js";
import { Preview } from "./preview.js";

const MOST_SHOWN = 5;
const HEADINGS = {
  plan: "Run this plan?",
  tool: "Allow this write?",
  preview: "Make these writes?",
  question: "A question for you",
  unknown_outcome: "Did this take effect?",
};
// The decisions that come with words: the label of the field, and of the button that sends it.
const WORDED = {
  reject: ["Reason, if you want to give one", "Confirm rejection"],
  revise: ["What should change?", "Send to the planner"],
  answer: ["Your answer", "Send"],
};

// By request, so that what one has struck or typed is still there after a look at another page.
const cards = new Map();

export function decisionView(run, request, stepLink) {
  const { request_id: id } = request;
  if (!cards.has(id)) cards.set(id, new Card(run.id, request));
  return cards.get(id).view(stepLink);
}

export function decisionsView(run, open, stepLink) {
  const shown = open.slice(0, MOST_SHOWN).map((request) => decisionView(run, request, stepLink));
  const later = open.length - shown.length;
  return (
    open.length > 0 &&
    h("div.decisions", shown, later > 0 && h("p.empty", `${later} more after these.`))
  );
}

/** Let go of the cards of a run's requests that are no longer open. */
export function dropSettledCards(run) {
  for (const [id, card] of cards) {
    if (card.runId === run.id && !run.requests.has(id) && card.seq <= run.seq) cards.delete(id);
  }
}

class Card {
  #task = new Task();
  #draft = { text: "" };
  #isSent = false;
  /** The decision whose form is open. */
  #mode;
  #fields;
  #preview;

  constructor(runId, request) {
    Object.assign(this, { runId, request, seq: request.seq });
    if (request.kind === "preview") this.#preview = new Preview(request);
    this.#mode = request.kind === "question" ? "answer" : null;
    if (request.truncated) this.#task.run(() => this.#fetchWhole());
  }

  /** An event cuts long arguments, and nobody should approve what they cannot see. */
  async #fetchWhole() {
    const { waiting_for: open } = await get(runPath(this.runId));
    this.request = open.find((one) => one.request_id === this.request.request_id) ?? this.request;
  }

  async #send(decision, value) {
    const { request_id } = this.request;
    await call("POST", `${runPath(this.runId)}/resume`, { request_id, decision, value });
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
    const { request_id, kind, step_id, question, tool, args, plan, summary, repeats } =
      this.request;
    const heading = repeats ? "Write this again?" : (HEADINGS[kind] ?? "A decision for you");
    const onsubmit = () => this.#task.run(() => this.#send(this.#mode, this.#value()));
    // With no form open there is nothing to submit: approving takes its own button.
    const form = this.#mode && { onsubmit, onkeydown: submitOnModifiedEnter };
    const named = { key: request_id, "aria-label": heading };
    const header = h("header", icon("person"), h("h2", heading), step_id && stepLink(step_id));
    const controls = [
      h("fieldset", { disabled: this.#isSent }, this.#mode ? this.#form() : this.#choices()),
      this.#task.view(),
    ];
    if (this.#preview) {
      // Outside the form, so that Enter in its search decides nothing.
      const sheets = this.#preview.view(stepLink);
      return h(
        "section.decision.preview",
        named,
        header,
        h("fieldset.sheets", { disabled: this.#isSent || this.#task.isBusy }, sheets),
        h("form", { ...form }, controls),
      );
    }
    return h(
      "form.decision",
      { ...named, ...form },
      header,
      plan ? h("p", sizeOf(plan)) : kind !== "tool" && h("p", question),
      summary && this.#mode !== "edit" && h("p", summary),
      tool && h("b.tool", tool),
      tool && this.#mode !== "edit" && valueView(args, { isWhole: true }),
      notesView(this.request, stepLink),
      controls,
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
      clicks < 2 &&
      this.#task.run(() => this.#send(...(this.#preview?.draft.decision ?? ["approve"])));
    const isInDoubt = kind === "unknown_outcome";
    const choices = {
      approve: button(this.#preview?.action ?? (isInDoubt ? "Run it again" : "Approve"), approve, {
        look: isInDoubt || repeats ? "" : "primary",
      }),
      edit: this.#preview ? this.#preview.reminder : button("Edit", () => this.#edit()),
      revise: button("Ask for changes", this.#enter("revise")),
      answer: button(isInDoubt ? "Give its result" : "Answer", this.#enter("answer")),
      reject: button(this.#preview ? "Reject all" : "Reject", this.#enter("reject")),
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
