// The tree of a search, from left to right, with each node's score.

import { classes, h } from "../dom.js";
import { count, gist } from "../format.js";
import { Canvas, placed } from "./canvas.js";

const NODE = { width: 188, height: 68 };
const GAP = { x: 36, y: 10 };

export const percent = (share) => `${Math.round(share * 100)}%`;

export class SearchTree {
  #canvas = new Canvas();

  view(run, selected, onSelect) {
    const { boxes, ...size } = layOut(run.nodes);
    const chosen = chosenPaths(run);
    const edges = [...boxes].flatMap(([node, { x, y }]) => {
      const parent = boxes.get(run.nodes.get(node.parent_id));
      if (!parent) return [];
      const [fromX, fromY, toY] = [
        parent.x + NODE.width,
        parent.y + NODE.height / 2,
        y + NODE.height / 2,
      ];
      const d = `M${fromX} ${fromY}C${x - GAP.x / 2} ${fromY} ${x - GAP.x / 2} ${toY} ${x} ${toY}`;
      return h(
        "g",
        { key: node.node_id, class: chosen.has(node) ? "selected" : "" },
        h("path", { d }),
      );
    });
    const entry = run.nodes.get(selected) ?? boxes.keys().next().value;
    const cards = [...boxes].map(([node, box]) =>
      h(
        "button.card.thought",
        {
          type: "button",
          key: node.node_id,
          class: classes({ chosen: chosen.has(node) }),
          style: placed(box),
          "data-node": node.node_id,
          "aria-current": node.node_id === selected,
          tabindex: node === entry ? 0 : -1,
          onclick: () => onSelect(node.node_id),
        },
        h("span.text", gist(node.text, 160)),
        h(
          "span.line.outcome",
          node.score != null && [
            h("span.score", { style: { "--score": percent(node.score) } }),
            h("span", percent(node.score)),
          ],
          node.visits > 0 && h("span.id", count(node.visits, "visit")),
        ),
        node.is_final && h("span.badges", h("span.tag.added", "answer")),
      ),
    );
    return this.#canvas.view("Search tree", size, edges, cards);
  }
}

/** Each leaf takes a row, and a parent stands midway between its first and last child. */
function layOut(nodes) {
  const boxes = new Map();
  let [rows, width] = [0, 0];
  const place = (node, x) => {
    const box = { ...NODE, x };
    boxes.set(node, box);
    width = Math.max(width, x + NODE.width);
    const below = node.children.map((child) => place(child, x + NODE.width + GAP.x));
    box.y = below.length ? (below[0] + below.at(-1)) / 2 : rows++ * (NODE.height + GAP.y);
    return box.y;
  };
  for (const node of nodes.values()) if (!nodes.has(node.parent_id)) place(node, 0);
  return { boxes, width, height: rows * (NODE.height + GAP.y) - GAP.y };
}

/** The nodes that the search last selected, and those on the way to them. */
function chosenPaths({ nodes, selection }) {
  const chosen = new Set();
  for (const id of selection?.node_ids ?? []) {
    for (let node = nodes.get(id); node; node = nodes.get(node.parent_id)) chosen.add(node);
  }
  return chosen;
}
