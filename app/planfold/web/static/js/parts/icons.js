// Line icons on a grid of 16. Each status has its own shape, so that colour is never the only cue.

import { h } from "../dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";
const PATHS = {
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  close: "M4 4l8 8M12 4l-8 8",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  down: "M4 6l4 4 4-4",
  up: "M4 10l4-4 4 4",
  back: "M10 4L6 8l4 4",
  next: "M6 4l4 4-4 4",
  play: "M5 3l8 5-8 5z",
  stop: "M4 4h8v8H4z",
  trash: "M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9",
  copy: "M6 6h7.5v7.5H6zM3.5 10h-1V2.5H10v1",
  again: "M13 8a5 5 0 1 1-1.6-3.7M12 1.8v3H9",
  recipe: "M4 2.5h8v11l-4-3-4 3z",
  clock: `${RING}M8 4.8V8l2.2 1.4`,
  thread: "M2.5 3h11v8H7.5l-3 2.5V11h-2z",
  download: "M8 2.5v8M5 7.5l3 3 3-3M3 13.5h10",
  upload: "M8 10.5v-8M5 5.5l3-3 3 3M3 13.5h10",
  clip: "M13 7.5l-5 5a3.2 3.2 0 0 1-4.5-4.5l5.2-5.2a2.1 2.1 0 0 1 3 3l-5 5a1 1 0 0 1-1.5-1.5L9.7 4.8",
  theme: `${RING}M8 2v12M8 5l3.5-1.5M8 8l5.5-2M8 11l6-2.3`,
  leave: "M6.5 2.5H3v11h3.5M7 8h7M11.5 5.5L14 8l-2.5 2.5",
  plan: "M6 2h4v3.5H6zM2 10.5h4V14H2zM10 10.5h4V14h-4zM8 5.5V8M4 10.5V8h8v2.5",
  judge: "M8 2.5v11M5 13.5h6M3.5 4.5h9M3.5 4.5l-2 5h4zM12.5 4.5l-2 5h4z",
  person: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM3 13.5c0-5 10-5 10 0",
  pen: "M3 13l.7-3.2 7.3-7.3L13.5 5l-7.3 7.3z",
  pending: RING,
  running: "M8 2a6 6 0 1 1-6 6",
  waiting: `${RING}M6.5 6v4M9.5 6v4`,
  completed: `${RING}M5.4 8.2l1.8 1.8 3.4-3.8`,
  partial: `${RING}M8 5v3.5M8 11v.01`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  declined: `${RING}M7.2 5.7L5.2 7.5l2 1.8M5.5 7.5h3.3a2 2 0 0 1 2 2v.7`,
  needs_input: `${RING}M6.3 6.6a1.7 1.7 0 1 1 2.6 1.4c-.6.4-.9.6-.9 1.1M8 11.2v.01`,
  skipped: `${RING}M5.5 8h5`,
  cancelled: `${RING}M3.8 12.2l8.4-8.4`,
};

export function icon(name, props) {
  const frame = { viewBox: "0 0 16 16", "aria-hidden": true, ...props };
  return h("svg.icon", frame, h("path", { d: PATHS[name] ?? RING }));
}

export const statusIcon = (status) => icon(status, { class: "status", "data-status": status });
