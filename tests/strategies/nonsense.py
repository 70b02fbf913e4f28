"""A seeded model that talks nonsense, much of which has the shape that was asked for."""

import json
import random

from planfold_graphs.basics.schemas import resolve
from planfold_graphs.llm.model import Message, ModelReply, ToolCall

WORDS = ["", " ", "a", "b", "lost", "s1", "n1", "${s1}", "${", "[q1.1]", "MISSING: x", "{{ x }}"]


class Nonsense:
    name = "nonsense"

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._order = (0, 0.7, 1, 1)[seed % 4]
        self.calls = 0

    def cost(self, input_tokens, output_tokens):
        return None

    async def complete(self, request, on_text=None):
        self.calls += 1
        pick, is_orderly = self._random.choice, self._random.random() < self._order
        message = Message(role="assistant", content=pick([*WORDS, "{}", "[1]", '{"steps": 3}']))
        if is_orderly and request.schema:
            message.content = json.dumps(self._value(request.schema.schema, request.schema.schema))
        elif request.tools and pick([True, False]):
            name = request.tools[0].name if is_orderly else "nope"
            message.tool_calls = [ToolCall(id="c", name=name, args={"query": pick(WORDS)})]
        if on_text:
            on_text(message.content)
        return ModelReply(message=message)

    def _value(self, schema, root, depth=0):
        pick, schema = self._random.choice, resolve(schema, root)
        if branches := schema.get("anyOf"):
            return self._value(pick([*branches[:1] * 9, *branches]), root, depth)
        if "enum" in schema:
            return pick(schema["enum"])
        if "pattern" in schema:
            return f"s{self._random.randrange(30)}"
        match pick(schema["type"]) if isinstance(schema["type"], list) else schema["type"]:
            case "object":
                return {n: self._value(s, root, depth + 1) for n, s in schema["properties"].items()}
            case "array":
                count = pick([0, 1, 2, 3]) if depth < 4 else 0
                return [self._value(schema["items"], root, depth + 1) for _ in range(count)]
            case "string":
                return pick(WORDS)
            case "boolean":
                return pick([True, False, False])
            case "null":
                return None
        return pick([-1, 0, 1, 2, 5, 9])
