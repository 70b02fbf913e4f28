// Reading the plan format: nesting, dependencies and the difference between two plans.

import { gist } from "../format.js";
import { isRecord } from "../json.js";
import { namesIn } from "./references.js";

const BLOCKS = ["steps", "then", "else"];
const TEMPLATES = ["args", "prompt", "goal", "if", "over", "until", "question"];
const NEEDS = new WeakMap();

export const kindOf = (step) => step.kind ?? "tool";
export const childrenOf = (step) => BLOCKS.flatMap((block) => step[block] ?? []);
export const prefixOf = (path) => path.slice(0, path.lastIndexOf(".") + 1);

/** Each step, followed by the steps inside it. */
export function* walk(steps, { intoLoops = false } = {}) {
  for (const step of steps) {
    yield step;
    if (intoLoops || step.kind !== "loop") yield* walk(childrenOf(step), { intoLoops });
  }
}

/** The names that a step waits for, through `depends_on` or a reference. */
export function needsOf(step) {
  if (!NEEDS.has(step)) {
    const texts = TEMPLATES.flatMap((field) => textsIn(step[field]));
    NEEDS.set(step, [...new Set([...(step.depends_on ?? []), ...texts.flatMap(namesIn)])]);
  }
  return NEEDS.get(step);
}

function textsIn(value) {
  if (typeof value === "string") return [value];
  return Array.isArray(value) || isRecord(value) ? Object.values(value).flatMap(textsIn) : [];
}

export function titleOf(step) {
  if (step.kind === "loop") return step.until ? "until" : "for each";
  return step.tool ?? (step.kind === "condition" ? "if" : kindOf(step));
}

/** What a step is given, as the plan writes it. */
export const inputOf = (step) => TEMPLATES.map((field) => step[field]).find((one) => one != null);

export const describe = (step) => `${titleOf(step)} ${gist(inputOf(step))}`.trim();

/** `steps` with a repair in the place of the step whose id its last step took over. */
export function withRepair(steps, repair) {
  return steps.flatMap((step) => {
    if (step.id === repair.at(-1).id) return repair;
    const blocks = step.kind === "loop" ? [] : BLOCKS.filter((block) => step[block]);
    const mended = blocks.map((block) => [block, withRepair(step[block], repair)]);
    return blocks.length ? { ...step, ...Object.fromEntries(mended) } : step;
  });
}

/** By id, each step that was `added`, `changed` or `removed`, with its two forms. */
export function changesBetween(before, after) {
  const [old, current] = [before, after].map(
    (steps) => new Map([...walk(steps, { intoLoops: true })].map((step) => [step.id, step])),
  );
  const own = (step) => JSON.stringify(Object.entries(step).filter(([n]) => !BLOCKS.includes(n)));
  const changes = new Map();
  for (const [id, was] of old) {
    if (!current.has(id)) changes.set(id, { change: "removed", was });
  }
  for (const [id, is] of current) {
    const was = old.get(id);
    if (!was || own(was) !== own(is))
      changes.set(id, { change: was ? "changed" : "added", was, is });
  }
  return changes;
}

/** The outermost steps that a revision removed, each without the steps inside it. */
export function removedBy({ changes }) {
  const removed = [...changes.values()].filter((one) => !one.is).map((one) => one.was);
  const inner = new Set(removed.flatMap(childrenOf));
  const emptied = (step) => ({
    ...step,
    kind: "tool",
    tool: titleOf(step),
    steps: [],
    then: [],
    else: [],
  });
  return removed.filter((step) => !inner.has(step)).map(emptied);
}

/** The steps without the `kind` that goes without saying. */
export function terse(steps) {
  return steps.map(({ id, kind, ...rest }) => {
    const blocks = BLOCKS.filter((block) => rest[block]).map((block) => [
      block,
      terse(rest[block]),
    ]);
    return { id, ...(kind && kind !== "tool" && { kind }), ...rest, ...Object.fromEntries(blocks) };
  });
}
