"""Tokens and cost of a task's model calls, by the part of the prompt that they come from."""

import json
from collections import Counter
from os.path import commonprefix

TOKEN_BYTES = 4
CACHED_PRICE, OUTPUT_PRICE = 0.1, 4
PARTS = ("tools", "schema", "system", "request", "replies", "results", "output")


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def tokens(text):
    return len(text.encode()) // TOKEN_BYTES


def bill(exchanges, earlier=()):
    """Tokens and cost, by part. The `earlier` calls are in the cache when the task begins."""
    counts, costs = Counter(), Counter()
    cache = [_joined(_parts(body)) for body, _ in earlier]
    for body, reply in exchanges:
        parts = _parts(body)
        prompt = _joined(parts)
        cached = max((len(commonprefix([prompt, held])) for held in cache), default=0)  # noqa: RUF071
        cache.append(prompt)
        for name, text in parts:
            hit = min(cached, len(text))
            cached -= hit
            counts[name] += len(text) / TOKEN_BYTES
            costs[name] += (hit * CACHED_PRICE + len(text) - hit) / TOKEN_BYTES
        counts["output"] += tokens(reply)
        costs["output"] += tokens(reply) * OUTPUT_PRICE
    return counts, costs


def _parts(body):
    """A request in the order in which it is cached."""
    fixed = {"tools": body.get("tools"), "schema": body.get("response_format")}
    parts = [(name, compact(value)) for name, value in fixed.items() if value]
    has_replied = False
    for message in body["messages"]:
        text, role = compact(message) + ",", message["role"]
        has_replied |= role == "assistant"
        if role in ("system", "developer"):
            parts.append(("system", text))
        elif role == "assistant":
            parts.append(("replies", text))
        else:
            parts.append(("results" if has_replied or "<results>" in text else "request", text))
    return [(name, text.encode()) for name, text in parts]


def _joined(parts):
    return b"".join(text for _, text in parts)
