// The turning points of a run: plans and what changed in them, verdicts, failures and decisions.

import { h } from "../dom.js";
import { count, duration, gist, words } from "../format.js";
import { button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { isHandedBack, stateOf } from "../run/endings.js";
import { describe, walk } from "../run/plans.js";

const MOST = { entries: 60, changes: 12, lookBack: 4 };
const DECIDED = {
  approve: "Approved",
  reject: "Rejected",
  edit: "Edited",
  revise: "Sent back",
  answer: "Answered",
};
const FAILURES = {
  declined: "Declined",
  needs_input: "Needs input",
  rejected: "Not made",
  denied: "Denied by a rule",
};
const revisionTitle = (e) =>
  e.stage ? `Stage ${e.stage}` : e.isReplan ? "Replanned" : "Plan revised";
const VERDICTS = { replan: "waiting", no_progress: "failed" };

const sized = (steps) => count([...walk(steps, { intoLoops: true })].length, "step");

// For each type of event: its `symbol`, `tone`, `title`, and the `text` and `more` below that.
const TELLERS = {
  "run.restored": () => ({
    symbol: "again",
    tone: "waiting",
    title: "Restored from a backup",
    text: "It may have made writes since, so it asks before any write.",
  }),
  "memory.recalled": (e) => ({
    symbol: "recipe",
    title: `Recalled ${e.memory}`,
    text: `${count(e.blocks.length, "block")} and ${count(e.lessons.length, "lesson")}`,
  }),
  "plan.created": (e) => ({ symbol: "plan", title: `Plan of ${sized(e.plan.steps)}` }),
  "plan.revised": (e) => ({
    symbol: "plan",
    tone: e.isReplan ? "waiting" : "",
    title: `${revisionTitle(e)}: version ${e.version}`,
    text: e.reason,
    more: changesView([...e.changes]),
  }),
  "step.planned": (e) => ({ symbol: "plan", title: `Subtask of ${sized(e.steps)}` }),
  "step.retrying": (e) => ({
    symbol: "again",
    tone: "waiting",
    title: `Attempt ${e.attempt}`,
    text: e.error.message,
  }),
  "step.repairing": (e) => ({
    symbol: "failed",
    tone: "failed",
    title: "Needs a repair",
    text: e.error.message,
  }),
  "step.repaired": (e) => ({
    symbol: "pen",
    title: "Repair written",
    more: changesView(e.steps.map((is) => [is.id, { is }])),
  }),
  "step.failed": ({ error: { code, message } }) => {
    const state = isHandedBack(code) ? code : "failed";
    return { symbol: state, tone: state, title: FAILURES[code] ?? "Failed", text: message };
  },
  "judge.verdict": (e) => ({
    symbol: "judge",
    tone: e.is_round ? "" : VERDICTS[e.verdict],
    title: `Judge: ${e.is_round ? "another round" : words(e.verdict)}`,
    text: e.reason,
  }),
  "input.received": (e) => ({
    symbol: "person",
    title: `${DECIDED[e.decision] ?? words(e.decision)}${e.owner ? ` by ${e.owner}` : ""}`,
    text: e.kind !== "tool" && e.decision === "edit" ? null : e.value != null && gist(e.value, 400),
  }),
  "preview.checking": (e) => ({
    symbol: "again",
    title: "Checking the preview",
    text: `${count(e.step_ids.length, "step")} to work out again.`,
  }),
  "preview.confirmed": () => ({
    symbol: "completed",
    tone: "completed",
    title: "The preview holds",
  }),
  "draft.written": (e) => ({
    symbol: "pen",
    title: `Draft ${e.round}`,
    text: e.text,
    more: e.queries.length > 0 && h("p", `To look up: ${e.queries.join("; ")}`),
  }),
  "round.evaluated": (e) => ({
    symbol: "judge",
    tone: e.passed ? "completed" : "waiting",
    title: `Round ${e.round} ${e.passed ? "passed" : "fell short"}`,
    text: e.reason,
  }),
  "reflection.written": (e) => ({
    symbol: "again",
    title: `Reflection on round ${e.round}`,
    text: e.text,
  }),
  "run.finished": (e) => ({
    symbol: stateOf(e),
    tone: stateOf(e),
    title: `Ended: ${words(e.stop_reason)}`,
  }),
};

export class Activity {
  #drawn = new WeakMap();
  #isWhole = false;

  view(run, stepLink) {
    const hidden = this.#isWhole ? 0 : Math.max(0, run.story.length - MOST.entries);
    const entries = run.story.slice(hidden).map((event, index) => {
      if (!this.#drawn.has(event)) {
        const told = TELLERS[event.type](event);
        const at = hidden + index;
        const earlier = run.story.slice(Math.max(0, at - MOST.lookBack), at);
        // A verdict and the revision that follows it give the same reason.
        if (event.changes && earlier.some((one) => one.reason === event.reason)) told.text = null;
        this.#drawn.set(event, entry(event, told, run, stepLink));
      }
      return this.#drawn.get(event);
    });
    const queue = run.queue.filter((task) => run.step(task.step_id).status === "pending");
    const showAll = () => (this.#isWhole = true);
    return h(
      "section.activity",
      { "aria-label": "Activity" },
      queue.length > 0 && [
        h("h2", "Task queue"),
        h(
          "ol.queue",
          queue.map(({ text }) => h("li", text)),
        ),
      ],
      h("h2", "Activity"),
      hidden > 0 && button(`Show ${hidden} earlier`, showAll, { look: "quiet" }),
      entries.length
        ? h("ol.story", entries)
        : h("p.empty", "Plans, verdicts and decisions appear here."),
    );
  }
}

function entry(event, { symbol, tone, title, text, more }, run, stepLink) {
  // An index alone does not say which of a loop's items it was.
  const args = event.step_id?.includes("[") && run.step(event.step_id).args;
  return h(
    "li",
    { key: event.seq, "data-status": tone || null },
    icon(symbol),
    h(
      "div.line",
      h("b", title),
      event.step_id && stepLink(event.step_id),
      h("time", duration(event.at - run.startedAt)),
    ),
    args && h("code", gist(args)),
    text && h("p", text),
    more,
  );
}

function changesView(changes) {
  const row = (tag, sign, id, step) => step && h("li", h(tag, `${sign} ${id}  ${describe(step)}`));
  const rows = changes
    .slice(0, MOST.changes)
    .map(([id, { was, is }]) => [row("del", "−", id, was), row("ins", "+", id, is)]);
  const rest = changes.length - rows.length;
  return rows.length > 0 && h("ul.changes", rows, rest > 0 && h("li", `and ${rest} more`));
}
