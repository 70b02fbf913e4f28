// Where each step of a plan stands, with groups, loops and subtasks unfolded inside frames.

import { isSettled } from "../run/fold.js";
import { childrenOf, needsOf, titleOf, walk } from "../run/plans.js";
import { TIGHT_GAP, asDrawing, asShelves, layersOf } from "./layers.js";

const CARD = { width: 212, height: 68 };
const CHIP = { height: 24, pad: 38, letter: 6.6, mostWidth: 170 };
const FRAME = { head: 40, pad: 12, caption: 22, gap: 16, leastWidth: 300 };
const PIP = 17;
// Past these, edges are a tangle, and shelves read better.
const MOST_DRAWN = { steps: 40, abreast: 6 };
const MOST_ITERATIONS_ABREAST = 6;
const PRESSING = ["waiting", "failed", "declined", "needs_input"];
const BY_URGENCY = [...PRESSING, "running", "cancelled"];

/**
 * The plan's `items`, `edges` and `captions`, placed. `view` has the `folded` paths, the
 * `chosen` iteration of each loop, and the `room` across.
 */
export function layOut(run, steps, view) {
  const root = block({ run, view }, { steps, prefix: "" }, view.room);
  const placed = { width: root.width, height: root.height, items: [], edges: [], captions: [] };
  flatten(root, 0, 0, placed);
  return placed;
}

function block(scene, { steps: planned, prefix, inOrder }, room) {
  const steps = planned.flatMap((step) => scene.run.repairs.get(prefix + step.id) ?? step);
  const boxes = steps.map((step) => ({ step, path: prefix + step.id, needs: [] }));
  const holders = new Map(boxes.flatMap((box) => [...walk([box.step])].map((s) => [s.id, box])));
  boxes.forEach((box, index) => {
    const names = [...walk([box.step], { intoLoops: true })].flatMap(needsOf);
    const needs = [...names.map((name) => holders.get(name)), inOrder && boxes[index - 1]];
    box.needs = [...new Set(needs)].filter((need) => need && need !== box);
  });
  if (!boxes.length) return { width: 0, height: 0, boxes, edges: [], captions: [] };
  const layers = layersOf(boxes);
  const isDense = boxes.length > MOST_DRAWN.steps;
  const isShelved = isDense || layers.some((layer) => layer.length > MOST_DRAWN.abreast);
  const leaf = isDense ? chipFor(steps, room) : { shape: "card", ...CARD };
  for (const box of boxes) {
    Object.assign(box, frame(scene, box, room, isDense) ?? leaf);
  }
  return { boxes: layers.flat(), ...(isShelved ? asShelves(layers, room) : asDrawing(layers)) };
}

/** Chips as narrow as their words allow, stretched so that a row of them fills the room. */
function chipFor(steps, room) {
  const letters = steps.reduce((most, s) => Math.max(most, s.id.length + titleOf(s).length), 0);
  const least = Math.min(CHIP.mostWidth, CHIP.pad + letters * CHIP.letter);
  const columns = Math.max(1, Math.floor((room + TIGHT_GAP) / (least + TIGHT_GAP)));
  const width = Math.floor((room + TIGHT_GAP) / columns) - TIGHT_GAP;
  return { shape: "chip", width, height: CHIP.height };
}

/** The shape of a step that holds others, or null if it holds none. */
function frame(scene, { step, path }, room, isDense) {
  const inner = room - 2 * FRAME.pad;
  const parts = step.kind === "loop" ? null : partsOf(scene.run, step, path);
  if (parts?.length === 0) return null;
  if (scene.view.folded.get(path) ?? isDense) {
    return { shape: "frame", isFolded: true, width: FRAME.leastWidth, height: FRAME.head };
  }
  const { blocks, pips } = parts
    ? { blocks: parts.map((part) => ({ ...part, ...block(scene, part, inner) })) }
    : iterations(scene, step, path, inner);
  const across = blocks.reduce((sum, one) => sum + one.width + FRAME.gap, -FRAME.gap);
  const forPips = Math.min(inner, Math.ceil(Math.sqrt((pips?.length ?? 0) * 5)) * PIP);
  const width = Math.max(across, forPips, Math.min(inner, FRAME.leastWidth));
  const pipRows = pips ? Math.ceil(pips.length / Math.floor(width / PIP)) : 0;
  const hasCaptions = blocks.some((one) => one.caption);
  const top = FRAME.head + (pips ? pipRows * PIP + 6 : 0) + (hasCaptions ? FRAME.caption : 6);
  let x = FRAME.pad + (width - across) / 2;
  for (const one of blocks) {
    Object.assign(one, { x, y: top });
    x += one.width + FRAME.gap;
  }
  const height = top + Math.max(...blocks.map((one) => one.height)) + FRAME.pad;
  return { shape: "frame", blocks, pips, width: width + 2 * FRAME.pad, height };
}

function partsOf(run, step, path) {
  const prefix = path.slice(0, -step.id.length);
  const parts =
    step.kind === "condition"
      ? ["then", "else"].map((caption) => ({ caption, steps: step[caption], prefix }))
      : step.kind === "subtask"
        ? [{ steps: run.subplans.get(path), prefix: `${path}.` }]
        : [{ steps: childrenOf(step), prefix, inOrder: step.kind === "sequence" }];
  return parts.filter((part) => part.steps?.length);
}

/** A few iterations stand side by side. Of many, each has a pip, and one is shown. */
function iterations(scene, step, path, room) {
  const begun = scene.run.iterations.get(path) ?? [];
  const body = (index) => {
    const part = { steps: step.steps, prefix: `${path}[${index}].` };
    return { caption: begun.length ? `${path}[${index}]` : "", ...block(scene, part, room) };
  };
  if (begun.length <= MOST_ITERATIONS_ABREAST) {
    const blocks = Array.from({ length: begun.length || 1 }, (_, index) => body(index));
    const across = blocks.reduce((sum, one) => sum + one.width + FRAME.gap, -FRAME.gap);
    if (blocks.length === 1 || across <= room * 1.15) return { blocks };
  }
  const statuses = Array.from(begun, (inside = [], index) => {
    const urgent = BY_URGENCY.find((status) => inside.some((one) => one.status === status));
    const own = step.steps.map(({ id }) => scene.run.step(`${path}[${index}].${id}`));
    if (urgent || !own.every(isSettled)) return urgent ?? "pending";
    return own.some((one) => one.status === "completed") ? "completed" : "skipped";
  });
  const pressing = PRESSING.map((s) => statuses.indexOf(s)).find((at) => at >= 0);
  const shown = scene.view.chosen.get(path) ?? pressing ?? 0;
  const pips = statuses.map((status, index) => ({ status, index, isShown: index === shown }));
  return { blocks: [body(shown)], pips };
}

function flatten({ boxes, edges, captions }, left, top, placed) {
  for (const { from, to, points } of edges) {
    const moved = points.map(([x, y]) => [left + x, top + y]);
    placed.edges.push({ from: from.path, to: to.path, points: moved });
  }
  for (const { text, x, y } of captions) placed.captions.push({ text, x: left + x, y: top + y });
  for (const box of boxes) {
    const [x, y] = [left + box.x, top + box.y];
    placed.items.push({ ...box, x, y });
    for (const inner of box.blocks ?? []) {
      const at = { x: x + inner.x, y: y + inner.y };
      if (inner.caption)
        placed.captions.push({ text: inner.caption, x: at.x, y: at.y - FRAME.caption });
      flatten(inner, at.x, at.y, placed);
    }
  }
}
