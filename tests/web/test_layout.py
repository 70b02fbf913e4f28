import random
from itertools import combinations, count

from tests.web.driving import call, evaluate, overlap

LAY_OUT = """async (plans) => {
  const { layOut } = await import("/console/js/graph/layout.js");
  const { Run } = await import("/console/js/run/fold.js");
  const view = { folded: new Map(), chosen: new Map(), room: 760 };
  return plans.map((steps) => {
    const { items, edges } = layOut(Run.of({ steps }), steps, view);
    const box = ({ x, y, width, height }) =>
      ({ left: x, top: y, right: x + width, bottom: y + height });
    return [Object.fromEntries(items.map((item) => [item.path, box(item)])), edges];
  });
}"""


def random_steps(rng, ids, holders, outer=()):
    """Any step may wait for any sibling, so there are cycles, as in a plan that is being edited."""
    names = [f"s{next(ids)}" for _ in range(rng.randint(1, 3 if outer else 12))]
    steps = []
    for name in names:
        holders[name] = outer
        body = call(name, "now")
        if len(outer) < 2 and rng.random() < 0.25:
            inner = random_steps(rng, ids, holders, (*outer, name))
            body = {"id": name, "kind": rng.choice(["sequence", "parallel"]), "steps": inner}
        steps.append(body | {"depends_on": rng.sample(names, rng.randint(0, min(2, len(names))))})
    return steps


def test_boxes_overlap_only_their_own_frames_and_edges_lead_downwards(page, serve):
    rng = random.Random(7)
    nestings = [{} for _ in range(200)]
    plans = [random_steps(rng, count(), holders) for holders in nestings]
    layouts = evaluate(page, serve(), LAY_OUT, plans)
    assert sum(len(edges) for _, edges in layouts) > 500
    for holders, (boxes, edges) in zip(nestings, layouts, strict=True):
        assert boxes.keys() == holders.keys()
        for a, b in combinations(boxes, 2):
            assert overlap(boxes[a], boxes[b]) == (a in holders[b] or b in holders[a])
        assert all(boxes[edge["from"]]["bottom"] < boxes[edge["to"]]["top"] for edge in edges)
