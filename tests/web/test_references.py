"""The console finds the same dependencies in a filter as the engine."""

import random

from tests.engine.random_filters import random_text
from tests.web.driving import evaluate

NEEDS = """async (texts) => {
  const { needsOf } = await import("/console/js/run/plans.js");
  return texts.map((prompt) => needsOf({ prompt }));
}"""


def test_edges_come_from_the_steps_in_a_filter_and_not_its_fields(page, serve):
    rng = random.Random(14)
    cases = [random_text(rng) for _ in range(300)]

    found = evaluate(page, serve(), NEEDS, [text for text, _ in cases])

    assert [(text, set(names)) for (text, _), names in zip(cases, found, strict=True)] == cases
