// What a run asks of a person: a plan, a write or a preview to approve, a question, an unknown outcome.

import { call, get, runPath } from "../api.js";
import { h } from "../dom.js";
import { parse } from "../json.js";
import {
  Task,
  bound,
  button,
  field,
  focused,
  pill,
  submitOnModifiedEnter,
} from "../parts/controls.js";
import { Fields } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { valueView } from "../parts/value.js";
import { toolNamed } from "../service.js";
import { defaultsView, notesView } from "./call-notes.js";
import { editPlan } from "./plan-editor.js";
import { PlanReview } from "./plan-review.js";
import { Preview } from "./preview.js";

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

const DECIDED = {
  approve: ["completed", "Approved"],
  edit: ["completed", "Approved as edited"],
  answer: ["completed", "Answered"],
  revise: ["skipped", "Sent back"],
  reject: ["cancelled", "Rejected"],
};

// By request, so that what one has struck or typed is still there after a look at another page.
const cards = new Map();

/** `run` has its `id`, the `seq` that it is known up to, and its open `requests` by id. */
export function cardOf(run, request) {
  const { request_id: id } = request;
  if (!cards.has(id)) cards.set(id, new Card(run, request));
  return cards.get(id);
}

/** Let go of the cards of a run's requests that are no longer open. */
export function dropSettledCards(run) {
  for (const [id, card] of cards) {
    if (card.runId === run.id && !run.requests.has(id) && card.seq <= run.seq) cards.delete(id);
  }
}

class Card {
  /** The decision that was sent from here. */
  decided = null;
  #task = new Task();
  #draft = { text: "" };
  /** The decision whose form is open. */
  #mode;
  #fields;
  #preview;
  #plan;

  constructor(run, request) {
    Object.assign(this, { runId: run.id, request, seq: request.seq ?? run.seq });
    if (request.kind === "preview") this.#preview = new Preview(request);
    if (request.plan) this.#plan = new PlanReview(run, request.plan);
    this.#mode = request.kind === "question" ? "answer" : null;
    if (request.truncated) this.#task.run(() => this.#fetchWhole());
  }

  /** Whether approving it among others means just what approving it alone would. */
  get isPlain() {
    const { kind, truncated, repeats } = this.request;
    return ["tool", "plan"].includes(kind) && !(truncated || repeats || this.#mode);
  }

  /** A failure is shown on the card. */
  decide(decision, value) {
    return this.#task.run(() => this.#send(decision, value));
  }

  /** An event cuts long arguments, and nobody should approve what they cannot see. */
  async #fetchWhole() {
    const { waiting_for: open } = await get(runPath(this.runId));
    this.request = open.find((one) => one.request_id === this.request.request_id) ?? this.request;
  }

  /** A request's id names one version of a plan or a preview, so the service refuses a stale one. */
  async #send(decision, value) {
    if (this.decided) return;
    const { request_id } = this.request;
    const stale = new Error("This was not taken: the request is already settled, or out of date.");
    await call("POST", `${runPath(this.runId)}/resume`, { request_id, decision, value }).catch(
      (error) => Promise.reject(error.status === 409 ? stale : error),
    );
    this.decided = decision;
  }

  #value() {
    const text = this.#draft.text.trim();
    if (!this.#mode) throw new Error("Nothing was sent. Choose one of the buttons.");
    if (this.#mode === "edit") return this.#fields.values();
    if (!text && this.#mode !== "reject") throw new Error("There is nothing to send yet.");
    if (this.request.kind !== "unknown_outcome" || this.#mode !== "answer")
      return text || undefined;
    try {
      return parse(text);
    } catch {
      return text;
    }
  }

  /**
   * A list gives its box to `tick`, the `origin` of the request, and whether it `isGone`. A run's
   * page gives the plan's `version`, any `earlierVersion` that it draws, and `showLatest`.
   */
  view({ stepLink, tick, origin, isGone, ...drawn }) {
    const { request_id, kind, step_id, question, tool, args, summary } = this.request;
    const heading = headingOf(this.request, drawn.version);
    const isSettled = Boolean(this.decided || isGone);
    const onsubmit = () => this.#task.run(() => this.#send(this.#mode, this.#value()));
    const form = { onsubmit, onkeydown: submitOnModifiedEnter };
    const named = {
      key: request_id,
      "aria-label": heading,
      class: isSettled ? "settled" : "",
      tabindex: -1,
      // Its buttons go once it is settled, and Tab should go on from here.
      updated: (card) =>
        isSettled && card.querySelector("fieldset :focus") && card.focus({ preventScroll: true }),
    };
    const header = [
      h("header", tick || icon("person"), h("h2", heading), step_id && stepLink(step_id)),
      origin,
    ];
    const controls = [
      this.#task.view(),
      h(
        "fieldset.controls",
        { inert: isSettled && "" },
        this.#mode ? this.#form() : this.#choices(drawn),
      ),
      isSettled &&
        h(
          "span.verdict",
          { role: "status" },
          pill(...(DECIDED[this.decided] ?? ["skipped", "No longer open"])),
        ),
    ];
    if (this.#preview) {
      // Outside the form, so that Enter in its search decides nothing.
      const sheets = this.#preview.view(stepLink);
      return h(
        "section.decision.preview",
        named,
        header,
        h("fieldset.sheets", { disabled: isSettled || this.#task.isBusy }, sheets),
        h("form", form, controls),
      );
    }
    return h(
      "form.decision",
      { ...named, ...form },
      header,
      kind !== "tool" && question !== HEADINGS.plan && h("p", question),
      this.#plan?.view(),
      summary && this.#mode !== "edit" && h("p", summary),
      tool && h("b.tool", tool),
      tool &&
        this.#mode !== "edit" && [valueView(args, { isWhole: true }), defaultsView(tool, args)],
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
      return editPlan({
        title: "Edit the plan",
        action: "Run the edited plan",
        plan,
        within: this.#plan.within,
        submit,
      });
    }
    this.#fields = new Fields(args, toolNamed(tool)?.parameters.properties);
    return this.#enter("edit")();
  }

  #choices({ version, earlierVersion, showLatest }) {
    const { kind, decisions, truncated, repeats } = this.request;
    if (truncated) {
      const load = () => this.#task.run(() => this.#fetchWhole());
      return h("div.actions", button("Load the whole arguments", load));
    }
    if (this.#plan && earlierVersion) {
      const show = button(`Show version ${version}`, showLatest, { key: "show" });
      return h("div.actions", show, h("b.warning", `The graph shows version ${earlierVersion}.`));
    }
    const approve = () => this.decide(...(this.#preview?.draft.decision ?? ["approve"]));
    const isInDoubt = kind === "unknown_outcome";
    const choices = {
      approve: button(this.#preview?.action ?? (isInDoubt ? "Run it again" : "Approve"), approve, {
        look: isInDoubt || repeats ? "" : "primary",
        "aria-busy": this.#task.isBusy,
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

function headingOf({ kind, repeats }, version) {
  if (repeats) return "Write this again?";
  if (kind === "plan" && version > 1) return `Run version ${version} of the plan?`;
  return HEADINGS[kind] ?? "A decision for you";
}
