// Arranging boxes that depend on each other, from top to bottom.
// A box is `{width, height, needs}`, where `needs` holds other boxes. It is given `x` and `y`.

export const TIGHT_GAP = 4;
const GAP = { x: 20, y: 32 };
const LANE_WIDTH = 2;
const CAPTION_HEIGHT = 26;

/** The boxes in rows, each below all that it needs. A need that closes a cycle is dropped. */
export function layersOf(boxes) {
  const users = new Map(boxes.map((box) => [box, []]));
  for (const box of boxes) for (const need of box.needs) users.get(need).push(box);
  const unmet = new Map(boxes.map((box) => [box, box.needs.length]));
  const order = new Map(boxes.map((box, index) => [box, index]));
  const layers = [];
  let ready = boxes.filter((box) => !box.needs.length);
  while (unmet.size) {
    // Two groups can each hold a step that the other waits for.
    if (!ready.length) ready = [unmet.keys().next().value];
    for (const box of ready) box.needs = box.needs.filter((need) => !unmet.has(need));
    for (const box of ready) unmet.delete(box);
    layers.push(ready.sort((a, b) => order.get(a) - order.get(b)));
    const isFreed = (user) => unmet.has(user) && !unmet.set(user, unmet.get(user) - 1).get(user);
    ready = ready.flatMap((box) => users.get(box).filter(isFreed));
  }
  return layers;
}

/** Place the layers as a drawing, and give its size and each need's route: `{from, to, points}`. */
export function asDrawing(layers) {
  const rows = layers.map((layer) => layer.map((box) => ({ box, width: box.width, above: [] })));
  const slots = new Map(
    rows.flatMap((row, level) => row.map((slot) => [slot.box, { slot, level }])),
  );
  const routes = [];
  // An edge that passes a row has a lane of its own there, so that it crosses no box.
  const lanes = new Map();
  for (const [to, { slot, level }] of slots) {
    for (const from of to.needs) {
      const chain = [slots.get(from).slot];
      if (!lanes.has(from)) lanes.set(from, []);
      for (let passed = slots.get(from).level + 1; passed < level; passed += 1) {
        const own = lanes.get(from);
        if (!own[passed])
          rows[passed].push((own[passed] = { width: LANE_WIDTH, above: [chain.at(-1)] }));
        chain.push(own[passed]);
      }
      slot.above.push(chain.at(-1));
      routes.push({ from, to, lanes: chain.slice(1) });
    }
  }
  let y = 0;
  for (const row of rows) {
    spread(row);
    const height = Math.max(...row.map((slot) => slot.box?.height ?? 0));
    for (const slot of row) Object.assign(slot, { top: y, bottom: y + height });
    y += height + GAP.y;
  }
  const all = rows.flat();
  const left = Math.min(...all.map((slot) => slot.centre - slot.width / 2));
  const right = Math.max(...all.map((slot) => slot.centre + slot.width / 2));
  for (const [box, { slot }] of slots) {
    Object.assign(box, { x: slot.centre - left - box.width / 2, y: slot.top });
  }
  const through = (slot, top = slot.top) =>
    [top, slot.bottom].map((at) => [slot.centre - left, at]);
  const edges = routes.map(({ from, to, lanes }) => {
    const leaving = through(slots.get(from).slot, from.y + from.height);
    const points = [
      ...leaving,
      ...lanes.flatMap((lane) => through(lane)),
      [to.x + to.width / 2, to.y],
    ];
    return { from, to, points };
  });
  return { width: right - left, height: y - GAP.y, edges, captions: [] };
}

/** Give each slot a `centre` as near as can be to the mean of those above it. */
function spread(row) {
  const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
  for (const slot of row) slot.wish = slot.above.length ? mean(slot.above.map((s) => s.centre)) : 0;
  row.sort((a, b) => a.wish - b.wish);
  // Slots that would overlap are pooled, and a pool stands at the mean of its wishes.
  const pools = [];
  let offset = 0;
  for (const slot of row) {
    slot.offset = offset + slot.width / 2;
    offset += slot.width + GAP.x;
    let members = [slot];
    const shift = () => mean(members.map((member) => member.wish - member.offset));
    while (pools.at(-1)?.shift > shift()) members = [...pools.pop().members, ...members];
    pools.push({ members, shift: shift() });
  }
  for (const { members, shift } of pools)
    for (const slot of members) slot.centre = shift + slot.offset;
}

/** Place the layers as captioned shelves that wrap at `room`, for a plan too large to draw. */
export function asShelves(layers, room) {
  const shelves = [];
  for (const layer of layers) {
    const isChain = layer.length === 1;
    if (isChain && shelves.at(-1)?.isChain) shelves.at(-1).boxes.push(...layer);
    else shelves.push({ isChain, boxes: [...layer] });
  }
  const captions = [];
  let [width, y] = [0, 0];
  for (const { isChain, boxes } of shelves) {
    const manner = isChain ? "one after another" : "side by side";
    const what = boxes.length > 1 ? `${boxes.length} steps ${manner}` : "1 step";
    captions.push({ text: captions.length ? `then ${what}` : what, x: 0, y });
    y += CAPTION_HEIGHT;
    let [x, height] = [0, 0];
    for (const box of boxes) {
      const gap = box.shape === "chip" ? TIGHT_GAP : GAP.x * 0.6;
      if (x && x + box.width > room) [x, y, height] = [0, y + height + gap, 0];
      Object.assign(box, { x, y });
      width = Math.max(width, x + box.width);
      height = Math.max(height, box.height);
      x += box.width + gap;
    }
    y += height + GAP.x / 2;
  }
  return { width, height: y - GAP.x / 2, edges: [], captions };
}
