// A run as the console knows it: its events, folded. Unknown events are passed over.

import { isHandedBack, stateOf } from "./endings.js";
import { changesBetween, needsOf, prefixOf, walk, withRepair } from "./plans.js";

const OPEN = ["pending", "running", "waiting"];
const TOLD = new Set([
  "run.restored",
  "memory.recalled",
  "plan.created",
  "plan.revised",
  "step.planned",
  "step.retrying",
  "step.repairing",
  "step.repaired",
  "step.failed",
  "judge.verdict",
  "input.received",
  "preview.checking",
  "preview.confirmed",
  "draft.written",
  "round.evaluated",
  "reflection.written",
  "run.finished",
]);
const UNTOUCHED = Object.freeze({ status: "pending", attempts: [], calls: [], modelCalls: [] });

const unbegun = (path) => ({ path, status: "pending", attempts: [], calls: [], modelCalls: [] });

export const isSettled = (step) => !OPEN.includes(step.status);

export class Run {
  status = "queued";
  seq = 0;
  /** Each plan in turn: `{steps, changes}`. */
  plans = [];
  steps = new Map();
  /** For each loop's path, the steps of each iteration so far, at any depth. */
  iterations = new Map();
  subplans = new Map();
  repairs = new Map();
  requests = new Map();
  /** Each time that a person was asked: `{path, start, end}`. */
  waits = [];
  /** The stretches in which nothing could go on without a person: `{start, end}`. */
  standstills = [];
  /** Each from its start on: `{purpose, step_id, start}`, and all of `model.called` once ended. */
  modelCalls = [];
  /** The steps as they were before a preview's check ran them again. */
  firstTries = [];
  /** The events that the activity list tells of. */
  story = [];
  nodes = new Map();
  queue = [];
  artifacts = [];
  text = "";
  /** What had been written of the answer when the run was cancelled. */
  cutOff = "";
  usage = { model_calls: 0, tool_calls: 0, input_tokens: 0, output_tokens: 0, cost_usd: null };
  #definitions = new Map();
  /** The steps whose writes wait for a preview. */
  #held = new Set();

  constructor(id) {
    this.id = id;
  }

  /** A plan that has not run, to be drawn as runs are. */
  static of(plan) {
    const run = new Run("");
    run.apply({ type: "plan.created", plan });
    return run;
  }

  get state() {
    return stateOf(this.ending ?? this);
  }

  get preview() {
    return [...this.requests.values()].find((request) => request.kind === "preview");
  }

  step(path) {
    return this.steps.get(path) ?? UNTOUCHED;
  }

  /** The step as it is drawn: while the run waits, so does a loop or group that has begun. */
  shown(path) {
    const step = this.step(path);
    return this.status === "waiting" && step.status === "running"
      ? { ...step, status: "waiting" }
      : step;
  }

  /** The step as a plan wrote it. */
  definition(path) {
    const inLoop = /^(.*)\[\d+\]\.([^.]+)$/.exec(path);
    if (this.#definitions.has(path) || !inLoop) return this.#definitions.get(path);
    return [...walk(this.definition(inLoop[1])?.steps ?? [])].find((s) => s.id === inLoop[2]);
  }

  /** The paths of the steps that a step waits for. A name means the nearest step that has it. */
  needs(path) {
    const find = (name, prefix) => {
      if (this.definition(prefix + name)) return [prefix + name];
      return prefix ? find(name, prefixOf(prefix.slice(0, -1))) : [];
    };
    return needsOf(this.definition(path) ?? {}).flatMap((name) => find(name, prefixOf(path)));
  }

  apply(event) {
    event.at = Date.parse(event.time);
    this.seq = event.seq;
    this.startedAt ??= event.at;
    this.lastAt = event.at;
    const standstill = this.standstills.at(-1);
    if (standstill) standstill.end ??= event.at;
    const [subject, verb] = event.type.split(".");
    // The service takes the text back just before it ends a cancelled run.
    if (subject !== "answer" && event.status !== "cancelled") this.cutOff = "";
    if (subject === "step") this.#applyToStep(verb, event, this.#touch(event.step_id));
    else if (subject === "search") this.#applyToSearch(verb, event);
    else this.#applyToRun(event);
    // A strategy that only thinks goes through its rounds with plans that hold nothing.
    const isIdle = event.changes?.size === 0 && (event.version > 1 || !event.plan.steps.length);
    if (TOLD.has(event.type) && !isIdle) this.story.push(event);
  }

  #applyToRun(event) {
    switch (event.type) {
      case "run.started":
        return Object.assign(this, {
          status: "running",
          goal: event.goal,
          strategy: event.strategy,
        });
      case "run.resumed":
        this.#giveUpModelCalls(event.at);
        return (this.status = "running");
      case "run.waiting":
        this.standstills.push({ start: event.at });
        return (this.status = "waiting");
      case "run.finished":
        this.#withdraw(() => true, event.at);
        this.#giveUpModelCalls(event.at);
        this.#release();
        return Object.assign(this, { status: event.status, usage: event.usage, ending: event });
      case "plan.created":
      case "plan.revised":
        this.#release();
        return this.#adopt(event);
      case "model.started":
        return this.modelCalls.push({ ...event, start: event.at, startSeq: event.seq });
      case "model.called":
        return this.#count(event);
      case "tool.called":
        this.usage.tool_calls += 1;
        return event.attempt > 1 || this.#touch(event.step_id).calls.push({ ...event });
      case "tool.returned": {
        // The first release stored no `call_id`, and a run may have begun under it.
        const open = this.#touch(event.step_id).calls.filter((one) => !one.result);
        const call =
          open.find((one) => event.call_id && one.call_id === event.call_id) ??
          open.find((one) => !one.call_id && one.tool === event.tool);
        return call && (call.result = event);
      }
      case "input.required":
        return this.#ask(event);
      case "write.held":
        return this.#held.add(this.#pause(event));
      case "preview.checking":
        this.#release();
        return this.#startOver(new Set(event.step_ids));
      case "preview.confirmed":
        return this.#release();
      case "input.received":
        this.#withdraw((request) => request.request_id === event.request_id, event.at);
        // To send one call back is to send back all that is left of its plan.
        if (event.decision === "revise") this.#withdraw(() => true, event.at);
        return event.step_id && this.#goOn(this.#touch(event.step_id));
      case "artifact.made":
        this.artifacts = this.artifacts.filter(({ name }) => name !== event.name);
        return this.artifacts.push(event);
      case "queue.updated":
        return (this.queue = event.tasks);
      case "answer.delta":
        return (this.text += event.text);
      case "answer.reset":
        return Object.assign(this, { text: "", cutOff: this.text });
    }
  }

  #applyToStep(verb, event, step) {
    const attempt = step.attempts.at(-1);
    if (verb === "failed" && isHandedBack(event.error.code)) verb = event.error.code;
    else if (attempt && (event.error || verb === "started")) {
      attempt.end ??= event.at;
      attempt.error ??= event.error;
    }
    switch (verb) {
      case "started":
      case "retrying": {
        const { tool, args, truncated, kind = step.kind, at } = event;
        Object.assign(step, { status: "running", kind, tool, args, hasCutArgs: truncated });
        step.start ??= at;
        step.attempts.push({ tool, args, start: at });
        if (tool) this.usage.tool_calls += 1;
        break;
      }
      case "planned":
        this.subplans.set(step.path, event.steps);
        this.#announce(event.steps, `${step.path}.`);
        break;
      case "repairing":
        step.status = "running";
        this.#withdraw((request) => request.step_id === step.path, event.at);
        break;
      case "repaired":
        this.#repair(step, event.steps);
        break;
      case "completed":
        Object.assign(step, { status: verb, output: event.output, hasCutOutput: event.truncated });
        step.notes = event.notes;
        break;
      case "declined":
      case "needs_input":
        Object.assign(step, { status: verb, reason: event.error.message });
        break;
      case "failed":
      case "skipped":
      case "cancelled":
        Object.assign(step, { status: verb, error: event.error, reason: event.reason });
        step.cause = event.cause;
    }
    if (isSettled(step)) {
      step.end = event.at;
      if (attempt) attempt.end ??= event.at;
      this.#withdraw((request) => request.step_id === step.path, event.at);
    }
  }

  #applyToSearch(verb, event) {
    if (verb === "added") {
      this.nodes.set(event.node_id, { ...event, children: [] });
      this.nodes.get(event.parent_id)?.children.push(this.nodes.get(event.node_id));
    } else if (verb === "selected") {
      this.selection = event;
    } else if (verb === "scored") {
      const { score, reason } = event;
      Object.assign(this.nodes.get(event.node_id) ?? {}, { score, reason });
    } else if (verb === "backpropagated") {
      for (const known of event.nodes) Object.assign(this.nodes.get(known.node_id) ?? {}, known);
    }
  }

  #touch(path) {
    if (!this.steps.has(path)) {
      const step = unbegun(path);
      this.steps.set(path, step);
      for (const mark of path.matchAll(/\[(\d+)\]/g)) {
        const loop = path.slice(0, mark.index);
        if (!this.iterations.has(loop)) this.iterations.set(loop, []);
        (this.iterations.get(loop)[mark[1]] ??= []).push(step);
      }
    }
    return this.steps.get(path);
  }

  #announce(steps, prefix) {
    for (const step of walk(steps)) {
      this.#definitions.set(prefix + step.id, step);
      this.#touch(prefix + step.id);
    }
  }

  #adopt(event) {
    const { steps } = event.plan;
    const earlier = this.plans.at(-1);
    event.changes = earlier ? changesBetween(earlier.steps, steps) : new Map();
    event.isReplan = event.replan_count > (this.replans ?? 0);
    this.replans = event.replan_count;
    event.version = this.plans.push({ steps, changes: event.changes });
    this.#announce(steps, "");
    for (const [path, step] of this.steps) {
      const change = event.changes.get(path.split(/[.[]/)[0]);
      if (change) step.isRemoved = !change.is;
    }
  }

  #repair(step, steps) {
    const prefix = prefixOf(step.path);
    this.#announce(steps, prefix);
    for (const { id } of steps) this.#touch(prefix + id).isRepair = true;
    if (prefix) this.repairs.set(step.path, steps);
    else this.plans.at(-1).steps = withRepair(this.plans.at(-1).steps, steps);
  }

  #ask(event) {
    const wait = { path: event.step_id, start: event.at };
    this.waits.push(wait);
    this.requests.set(event.request_id, { ...event, wait });
    if (event.step_id) this.#pause(event);
  }

  #pause(event) {
    const step = this.#touch(event.step_id);
    step.status = "waiting";
    if (step.tool && step.attempts.length) step.attempts.at(-1).end ??= event.at;
    if (event.tool && this.definition(step.path)?.tool) {
      Object.assign(step, { tool: event.tool, args: event.args, hasCutArgs: event.truncated });
    }
    return step;
  }

  #release() {
    for (const step of this.#held) if (step.status === "waiting") this.#goOn(step);
    this.#held.clear();
  }

  #startOver(paths) {
    const steps = [...this.steps.values()];
    this.steps.clear();
    this.iterations.clear();
    for (const step of steps) {
      const { path } = step;
      const inLoop = /^(.*)\[\d+\][^[]*$/.exec(path);
      if (paths.has(path) && step.attempts.length) this.firstTries.push(step);
      // A loop may now have other items, so it starts over with none.
      if (inLoop && paths.has(inLoop[1]) && (paths.has(path) || step.status === "pending"))
        continue;
      Object.assign(this.#touch(path), paths.has(path) ? {} : step);
    }
  }

  /** A call that a crash or a cancel cut off may have no event for its end. */
  #giveUpModelCalls(at) {
    for (const call of this.modelCalls) call.end ??= at;
  }

  #goOn(step) {
    step.status = step.attempts.length ? "running" : "pending";
  }

  #withdraw(isSettledNow, at) {
    for (const request of this.requests.values()) {
      if (!isSettledNow(request)) continue;
      request.wait.end = at;
      this.requests.delete(request.request_id);
    }
  }

  #count(call) {
    const { usage } = this;
    const soFar = usage.model_calls ? usage.cost_usd : 0;
    usage.cost_usd = soFar == null || call.cost_usd == null ? null : soFar + call.cost_usd;
    usage.model_calls += 1;
    usage.input_tokens += call.input_tokens;
    usage.output_tokens += call.output_tokens;
    const isItsStart = (one) =>
      !one.end && one.purpose === call.purpose && one.step_id === call.step_id;
    const began = call.at - call.seconds * 1000;
    const off = (one) => Math.abs(one.start - began);
    const [started] = this.modelCalls.filter(isItsStart).sort((a, b) => off(a) - off(b));
    // The first release stored no start.
    if (started) Object.assign(started, call, { end: call.at });
    else this.modelCalls.push({ ...call, start: Math.max(this.startedAt, began), end: call.at });
    if (call.step_id) this.#touch(call.step_id).modelCalls.push(call);
  }
}
