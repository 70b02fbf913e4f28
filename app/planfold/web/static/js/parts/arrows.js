// A drawing is one stop for the Tab key, and the arrow keys move within it.

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// How much more a step to the side costs than a step ahead.
const SIDEWAYS = 3;

/** Move the focus to the nearest button of the container in the arrow's direction. */
export function moveFocus(event, controls = "button") {
  if (!(event.key in DIRECTIONS) || event.altKey || event.metaKey) return;
  const [dx, dy] = DIRECTIONS[event.key];
  const from = event.target.getBoundingClientRect();
  const gap = (to, near, far) => Math.max(0, to[near] - from[far], from[near] - to[far]);
  let best = { cost: Infinity };
  for (const button of event.currentTarget.querySelectorAll(controls)) {
    const to = button.getBoundingClientRect();
    const x = (to.left + to.right - from.left - from.right) / 2;
    const y = (to.top + to.bottom - from.top - from.bottom) / 2;
    const [across, down] = [gap(to, "left", "right"), gap(to, "top", "bottom")];
    const [ahead, aside] = dx ? [across, down] : [down, across];
    const cost = ahead + SIDEWAYS * aside + Math.hypot(x, y) / 100;
    const isAhead = x * dx + y * dy > (dx ? from.width : from.height) / 2;
    if (isAhead && cost < best.cost) best = { cost, button };
  }
  if (!best.button) return;
  event.preventDefault();
  best.button.focus();
}
