"""One tiny goal for each strategy on a real model: does it run, and what does it spend?

OPENAI_BASE_URL=http://localhost:11434/v1 python benchmarks/strategies.py smollm2 [STRATEGY ...]
"""

import json
import sys
import time
from typing import Any

from planfold import Agent, ToolError, tool
from planfold_graphs.strategies import STRATEGIES

ORDER = "Which courier carries order 4471?"
# The goal and its right answer, for the strategies that cannot look up an order.
GOALS = {
    "tree_of_thoughts": ("Add 12 and 7, then double the sum. What is the result?", "38"),
    "revisor": ("Within how many days can shoes be returned to our shop?", "45"),
}
# Small searches, for a model on a CPU.
OPTIONS: dict[str, dict[str, Any]] = {
    "deliberative": {"candidates": 2},
    "hybrid": {"candidates": 2},
    "tree_of_thoughts": {"breadth": 2, "beam": 1},
    "lats": {"breadth": 2},
}


@tool
def get_order(order_id: str) -> dict[str, str]:
    """Look up an order by its id."""
    if order_id != "4471":
        raise ToolError(f"There is no order {order_id}.")
    return {"id": order_id, "courier": "Kestrel"}


@tool
def search_policies(query: str) -> list[dict[str, str]]:
    """Search the shop's policies."""
    return [{"source": "returns.md", "text": "Shoes can be returned within 45 days."}]


def measure(model: str, strategy: str) -> dict[str, Any]:
    goal, expected = GOALS.get(strategy, (ORDER, "Kestrel"))
    tools = [search_policies if strategy == "revisor" else get_order]
    limits = {"max_model_calls": 14, "max_rounds": 3, "max_seconds": 1200}
    began = time.monotonic()
    with Agent(model, tools, builtin_tools=[], temperature=0, model_timeout=300) as agent:
        run = agent.run(goal, strategy=strategy, options=OPTIONS.get(strategy, {}), limits=limits)
    return {
        "strategy": strategy,
        "ended": f"{run.status}, {run.stop_reason}",
        "model_calls": run.usage.model_calls,
        "tool_calls": run.usage.tool_calls,
        "seconds": round(time.monotonic() - began),
        "expected": expected,
        "answer": run.answer,
        "error": run.error and run.error.message,
        "steps": {path: [s.status, s.args, s.output] for path, s in run.steps.items()},
    }


if __name__ == "__main__":
    for name in sys.argv[2:] or STRATEGIES:
        print(json.dumps(measure(sys.argv[1], name), ensure_ascii=False), flush=True)
